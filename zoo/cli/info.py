"""`rcnn-zoo info`."""

from json import dumps

from ..text import printable
from .options import Config, Model


def info(model: Model, /, *, json: bool = False, config: Config = None) -> None:
    """Describe a model or a file.

    Parameters
    ----------
    json
        Print the whole description, as JSON.
    """
    from ..checkpoints.descriptions import describe
    from ..checkpoints.locate import CatalogueModel, locate
    from ..graph.contract import Contract
    from ..registry import listing
    from ..validation.report import contract_lines

    location = locate(model, trust=True)  # nothing is run
    description = describe(location, config)
    if json:
        print(dumps(description.to_dict(), indent=2))
        return
    if isinstance(description, Contract):
        lines = [*listing.card_lines(description.card), *contract_lines(description)]
    elif isinstance(location, CatalogueModel):
        lines = [listing.about(location.name)]
    else:
        lines = list(listing.card_lines(description))
    print(printable("\n".join(lines)))
