"""The model that a run begins with, and checking that `--resume` names the same one."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..checkpoints.factory import build
from ..checkpoints.resolve import ResolvedModel, resolve
from ..checkpoints.user_models import model_to_train
from ..errors import ZooError
from ..files import PathLike
from ..nn.rcnn import RCNN
from ..registry.spec import SETTINGS
from ..registry.state_hash import state_hash
from .run_folder import BEST, RunRecord

LAYERS = ("backbone", "heads", "fpn_channels", "box_fcs", "cascade_iou_thresh")  # which no run changes


def starting_model(model: Any, weights: PathLike | None, settings: dict[str, Any]) -> tuple[RCNN, dict[str, Any]]:
    """Gives a model of the run's own, and plain data by which to know it again."""
    start = _resolved(model, weights, settings)
    return build(start) if isinstance(start, ResolvedModel) else start, _described(start, settings)


def check_same_start(
    run: RunRecord, folder: Path, model: Any, weights: PathLike | None, settings: dict[str, Any]
) -> None:
    """A setting may be left out, and the run's own checkpoint may stand for the model."""
    start = _described(_resolved(model, weights, settings), settings)
    spec = run.card.spec
    wanted = spec.override({key: value for key, value in settings.items() if key in SETTINGS and value is not None})
    before, now = _plain(asdict(spec)), _plain(asdict(wanted))
    is_own_checkpoint = any(_is_file(each, folder / BEST) for each in (model, weights))
    if run.start and not is_own_checkpoint:
        kept = [key for key in start["settings"] if key not in (*start["given"], *run.start["given"])]
        before |= {key: run.start["settings"].get(key, start["settings"][key]) for key in kept}
        now |= {key: start["settings"][key] for key in kept}
    else:  # release 5fcd05b kept no record of the start
        now |= {key: start["settings"][key] for key in LAYERS}

    for key, value in now.items():
        if value != before[key]:
            raise another_run(run, folder, f"with {key} = {before[key]}, not {value}")
    hashes = {run.start.get("weights"), start["weights"]} - {None}
    if len(hashes) > 1 and not is_own_checkpoint:
        raise another_run(run, folder, "with other weights")


def another_run(run: RunRecord, folder: Path, how: str) -> ZooError:
    where = f"from {folder / BEST}" if run.epochs else "in another folder"
    return ZooError(
        f"{folder}: this run began {how}. To train on with other settings or data, start a new run {where}."
    )


def _resolved(model: Any, weights: PathLike | None, settings: dict[str, Any]) -> ResolvedModel | RCNN:
    if isinstance(model, str | os.PathLike):
        return resolve(model, weights, **settings)
    if settings or weights != "default":
        raise ZooError("weights and overrides go with a model's name. Pass them to create_model instead.")
    return model_to_train(model)


def _described(start: ResolvedModel | RCNN, given: dict[str, Any]) -> dict[str, Any]:
    """A model object's weights are not hashed, since a script that is run again draws its new layers anew."""
    if isinstance(start, ResolvedModel):
        card, weights = start.card, state_hash(start.tensors)
    else:
        card, weights = start._card, None
    implied = {"family": "heads", "label_names": "num_classes"}
    return {
        "settings": _plain(asdict(card.spec)),
        "given": [implied.get(key, key) for key in given],
        "weights": weights,
    }


def _is_file(argument: Any, path: Path) -> bool:
    return isinstance(argument, str | os.PathLike) and Path(argument).resolve() == path.resolve()


def _plain(data: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(data))
