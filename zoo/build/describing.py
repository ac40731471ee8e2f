"""What a model says of itself, without running it or needing torch."""

from ..files import PathLike
from ..formats.contract import Contract
from ..formats.headers import EXPORTS, read_card, read_contract
from ..hub.locate import ArchitectureFile, CatalogueModel, Location
from ..registry.card import Card
from ..registry.catalogue import find_spec, manifests_of
from .resolve import resolve


def describe(location: Location, config: PathLike | None = None) -> Card | Contract:
    if isinstance(location, CatalogueModel):
        return manifests_of(location.name)[0].card(location.name)
    if isinstance(location, ArchitectureFile):
        return Card.unlabelled(location.path.stem, find_spec(location.path))
    if location.format in EXPORTS:
        return read_contract(location.path)
    return read_card(location.path) or resolve(location, config=config).card
