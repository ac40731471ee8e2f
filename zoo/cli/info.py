"""`rcnn-zoo info`."""

from json import dumps

from .options import Config


def info(model: str, /, *, json: bool = False, config: Config = None) -> None:
    """Describe a model or a file.

    Parameters
    ----------
    json
        Print the whole description, as JSON.
    """
    from ..build.describing import describe
    from ..formats.contract import Contract
    from ..hub.locate import CatalogueModel, locate
    from ..registry import listing
    from ..validation.report import contract_lines

    location = locate(model, trust=True)  # nothing is run
    description = describe(location, config)
    if json:
        print(dumps(description.to_dict(), indent=2))
    elif isinstance(description, Contract):
        print(*listing.card_lines(description.card), *contract_lines(description), sep="\n")
    elif isinstance(location, CatalogueModel):
        print(listing.about(location.name))
    else:
        print(*listing.card_lines(description), sep="\n")
