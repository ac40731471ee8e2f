"""What a model says of itself, without running it or needing torch."""

from ..files import PathLike
from ..graph.contract import Contract
from ..registry.card import Card
from ..registry.catalogue import find_spec, manifests_of
from .locate import ArchitectureFile, CatalogueModel, Location
from .readers.headers import EXPORTS, read_card, read_contract
from .resolve import resolve


def describe(location: Location, config: PathLike | None = None) -> Card | Contract:
    if isinstance(location, CatalogueModel):
        return manifests_of(location.name)[0].card(location.name)
    if isinstance(location, ArchitectureFile):
        return Card.unlabelled(location.path.stem, find_spec(location.path))
    if location.format in EXPORTS:
        return read_contract(location.path)
    return read_card(location.path) or resolve(location, config=config).card
