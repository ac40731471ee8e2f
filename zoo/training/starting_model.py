"""The model that a run begins with, and checking that `--resume` names the same one."""

import copy
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..files import PathLike
from ..live_models.user_models import model_to_train
from ..registry.bounds import DETECTIONS, PROPOSALS_PER_OBJECT
from ..registry.own_modules import modules_among
from ..registry.spec import Spec, setting_types
from ..registry.state_hash import state_hash
from ..resolving.resolve import ResolvedModel, resolve
from .run_folder import BEST, RunRecord

LAYERS = ("backbone", "heads", "fpn_channels", "box_fcs", "cascade_iou_thresh")  # which no run changes


def starting_model(
    model: Any, weights: PathLike | None, settings: dict[str, Any]
) -> tuple[ResolvedModel, dict[str, Any]]:
    """Gives the model that the arguments of `train` mean, and plain data by which to know it again."""
    if isinstance(model, str | os.PathLike):
        start = resolve(model, weights, **settings)
        start = replace(start, modules=copy.deepcopy(start.modules))
        weights_hash = state_hash(start.tensors)
    elif settings or weights != "default":
        raise ZooError("weights and overrides go with a model's name. Pass them to create_model instead.")
    else:
        start = model_to_train(model)
        weights_hash = None  # a script that is run again draws its new layers anew
    implied = {"family": "heads", "label_names": "num_classes"}
    given = [implied.get(key, key) for key in settings]
    return start, {"settings": _plain(start.card.spec), "given": given, "weights": weights_hash}


def check_same_start(
    run: RunRecord, folder: Path, start: dict[str, Any], settings: dict[str, Any], *files: Any
) -> None:
    """Refuses to resume with another model. A setting may be left out, and one of `files` be the run's checkpoint."""
    settings = {key: value for key, value in settings.items() if key not in modules_among(settings)}
    spec = run.card.spec
    wanted = spec.override(
        {key: value for key, value in settings.items() if key in setting_types() and value is not None}
    )
    before, now = _plain(spec), _plain(wanted)
    is_own_checkpoint = any(_is_file(each, folder / BEST) for each in files)
    if run.start and not is_own_checkpoint:
        given = {*start["given"], *run.start["given"]}
        if DETECTIONS in given:  # the bounds on proposals follow it
            given.update(PROPOSALS_PER_OBJECT)
        kept = [key for key in start["settings"] if key not in given]
        before |= {key: run.start["settings"].get(key, start["settings"][key]) for key in kept}
        now |= {key: start["settings"][key] for key in kept}
    else:  # only the layers can be compared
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


def _is_file(argument: Any, path: Path) -> bool:
    return isinstance(argument, str | os.PathLike) and Path(argument).resolve() == path.resolve()


def _plain(spec: Spec) -> dict[str, Any]:
    """Gives the settings as a run's state stores them."""
    return {key: value for key, value in json.loads(json.dumps(spec.to_dict())).items() if key != "family"}
