"""`rcnn-zoo info`."""

from json import dumps

from ..text import printable
from .options import Config, Model


def info(model: Model, /, *, json: bool = False, config: Config = None) -> None:
    """Describe a model or a file. Given a configuration alone, say whether its model can be imported.

    Parameters
    ----------
    json
        Print the whole description, as JSON.
    """
    from ..graph.contract import Contract
    from ..registry import listing
    from ..resolving.descriptions import describe, describe_config
    from ..resolving.locate import CatalogueModel, locate
    from ..validation.report import contract_lines

    configured = describe_config(model)
    location = None if configured else locate(model, trust=True)  # nothing is run
    description = describe(location, config) if location else configured
    assert description is not None
    if json:
        print(dumps(description.to_dict(), indent=2))
        return
    if isinstance(description, Contract):
        lines = [*listing.card_lines(description.card), *contract_lines(description)]
    elif isinstance(location, CatalogueModel):
        lines = [listing.about(location.name)]
    else:
        lines = list(listing.card_lines(description))
    if configured:
        lines.append(f"A checkpoint with this configuration can be imported from {configured.origin}.")
    print(printable("\n".join(lines)))
