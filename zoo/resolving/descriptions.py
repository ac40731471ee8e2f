"""What a model says of itself, without running it or needing torch."""

from pathlib import Path

from ..checkpoints.headers import read_card
from ..files import PathLike
from ..graph.contract import Contract
from ..importers.projects import card_of_config, project_of_config
from ..registry.card import Card
from ..registry.catalogue import find_spec, manifests_of
from .locate import ArchitectureFile, CatalogueModel, Location
from .resolve import resolve


def describe_config(argument: PathLike) -> Card | None:
    """Return the model of a configuration of detectron2 or mmdetection, or None for any other argument."""
    path = Path(argument)
    project = project_of_config(path) if path.is_file() else None
    return card_of_config(path, project) if project else None


def describe(location: Location, config: PathLike | None = None) -> Card | Contract:
    if isinstance(location, CatalogueModel):
        return manifests_of(location.name)[0].card(location.name)
    if isinstance(location, ArchitectureFile):
        return Card.unlabelled(location.path.stem, find_spec(location.path))
    if location.backend:
        return location.backend.describe(location.path)
    return read_card(location.path) or resolve(location, config=config).card
