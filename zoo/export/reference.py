"""Finding the eager model that an exported file was made from."""

from collections.abc import Iterator
from pathlib import Path

from ..catalogue.contract import Contract
from ..catalogue.downloads import weights_path
from ..catalogue.models import manifests_of
from ..errors import ZooError
from ..files import PathLike
from ..nn.rcnn import RCNN
from ..registry.building import create_model
from ..registry.checkpoints import State, read_checkpoint, state_hash
from ..registry.fitting import fit


def reference_for(path: Path, contract: Contract, against: PathLike | None = None) -> RCNN:
    """The file's own settings, with the weights of `against`, or else those whose hash it records."""
    model = RCNN(contract.card).eval()
    if against is not None:
        fit(model, read_checkpoint(against)[0] if Path(against).is_file() else _state(against), against)
        return model
    for source in _candidates(path, contract.card.name):
        try:
            fit(model, read_checkpoint(source)[0], source)
        except ZooError:
            continue
        if state_hash(model.state_dict()) == contract.checkpoint_sha256:
            return model
    earlier = [tag for manifest in manifests_of(contract.card.name) for tag in manifest.replaces]
    raise ZooError(
        f"{path}: its weights are neither beside it nor in the cache. Name them with --against."
        + f" If they are an earlier release's {' or '.join(earlier)}, see weights/README.md." * bool(earlier)
    )


def _state(model: PathLike) -> State:
    return create_model(model).state_dict()


def _candidates(path: Path, name: str) -> Iterator[Path]:
    yield path.with_suffix(".safetensors")
    yield from (weights_path(manifest) for manifest in manifests_of(name))
    yield from sorted(path.parent.glob("*.safetensors"))
