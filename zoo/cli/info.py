"""`rcnn-zoo info`."""

from json import dumps

from ..text import printable
from .options import Config


def info(model: str, /, *, json: bool = False, config: Config = None) -> None:
    """Describe a model: its architecture, classes, data, AP and licence, and how to load it.

    Parameters
    ----------
    model
        A name, a model's folder or file, or hf://owner/repo. Or a detectron2 or mmdetection config to check for import.
    json
        Print all of the model's metadata and settings, as JSON.
    """
    from ..graph.contract import Contract
    from ..registry import listing
    from ..registry.usage import load_lines
    from ..resolving.descriptions import describe, describe_config
    from ..resolving.locate import CatalogueModel, ModelFile, locate
    from ..validation.report import contract_lines

    from_config = describe_config(model)
    location = None if from_config else locate(model, trust=True)  # nothing is run
    description = describe(location, config) if location else from_config
    assert description is not None
    if json:
        print(dumps(description.to_dict(), indent=2))
        return
    if isinstance(description, Contract):
        lines = [*listing.metadata_lines(description.metadata), *contract_lines(description)]
    elif isinstance(location, CatalogueModel):
        lines = [listing.about(location.name)]
    else:
        lines = list(listing.metadata_lines(description))
    if isinstance(location, CatalogueModel | ModelFile):
        metadata = description.metadata if isinstance(description, Contract) else description
        lines += load_lines(model, metadata, isinstance(description, Contract), config)
    if from_config:
        project = "mmrotate" if from_config.spec.geometry.is_rotated else from_config.origin
        lines.append(f"A checkpoint with this configuration can be imported from {project}.")
    print(printable("\n".join(lines)))
