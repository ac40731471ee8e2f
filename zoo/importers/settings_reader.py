"""From a configuration of detectron2 or mmdetection to our settings, or to all that stands in the way."""

from pathlib import Path
from typing import Any

from ..checkpoints.state_dicts import State
from ..errors import ZooError, first_line
from ..registry.spec import Spec
from .configs.python_configs import read_python_config
from .configs.sections import MissingSetting, Obstacle, Reading, Section
from .configs.yaml_configs import read_yaml_config
from .conventions import Configured, OwnBackbone
from .detectron2.classic_config import read_classic_config
from .detectron2.lazy_config import read_lazy_config
from .mmdetection.config import read_config as read_mmdetection_config

BRING_BACKBONE = (
    "Only the backbone or its neck is in the way. If you have their code, build them and pass the module: "
    "zoo.load_model(checkpoint, backbone=module). The checkpoint's tensors are loaded into it."
)
PARSING_ERRORS = (TypeError, ValueError, LookupError, AttributeError, RuntimeError, OSError)


def read_config_file(path: Path, project: str | None) -> dict[str, Any]:
    try:
        if path.suffix.lower() != ".py":
            return read_yaml_config(path)
        if project == "detectron2":
            raise ZooError(
                f"{path}: a lazy configuration is a program, and is not run. Give the config.yaml that training wrote, "
                "or write one with detectron2's LazyConfig.save."
            )
        return read_python_config(path)
    except ZooError:
        raise
    except PARSING_ERRORS as error:
        raise ZooError(f"{path}: its configuration cannot be parsed ({first_line(error)}).") from None


def read_settings(
    tree: dict[str, Any], source: str, project: str, state: State | None = None, own: OwnBackbone | None = None
) -> tuple[Spec, Configured]:
    """Raises one error with a line for each obstacle. It is a `MissingSetting` if all are keys that the file lacks."""
    config = Section(tree, "", Reading())

    def read() -> Configured:
        config.reading.unchecked.append(config)
        if project == "mmdetection":
            return read_mmdetection_config(config, own)
        return read_lazy_config(config, state, own) if "model" in tree else read_classic_config(config, own)

    configured = config.attempt(read)
    obstacles = config.reading.obstacles
    spec = None if obstacles else config.attempt(_plainest_spec, configured.settings)
    if obstacles:
        raise _refusal(obstacles, source)
    assert spec is not None
    return spec, configured


def _refusal(obstacles: list[Obstacle], source: str) -> ZooError:
    lines = list(dict.fromkeys(f"{source}: {each.error}" for each in obstacles))
    if all(each.is_in_backbone for each in obstacles):
        lines.append(BRING_BACKBONE)
    is_incomplete = all(isinstance(each.error, MissingSetting) for each in obstacles)
    return (MissingSetting if is_incomplete else ZooError)("\n".join(lines))


def _check_strides(spec: Spec) -> None:
    """Refuses strides that are not the levels'. The projects would pool by the stated ones, and we by the true ones."""
    if spec.own_modules:  # only building the model shows them
        return
    numbers = (1, 2, 3, 4) if spec.neck.name == "simple" else spec.backbone.returned_layers or (1, 2, 3, 4)
    strides = [16 if number == 4 and spec.backbone.is_dilated else 2 ** (number + 1) for number in numbers]
    if spec.neck.is_pyramid:
        strides += [strides[-1] * 2**extra for extra in range(1, spec.neck.extra_levels + 1)]
    if list(spec.anchors.strides) != strides:
        raise ZooError(f"anchors at the strides {list(spec.anchors.strides)} on levels of {strides} are not supported.")


def _plainest_spec(settings: dict[str, Any]) -> Spec:
    """Gives the model that the settings describe, with every one that makes no difference left at its default."""
    spec = Spec.from_dict(settings)
    _check_strides(spec)
    own = spec.to_dict()
    changes: dict[str, Any] = {"roi_sampling_ratio": spec.box.sampling_ratio}
    for key in ("fpn_norm", "box_norm", "mask_norm"):
        if own[key] == "none" or (key == "box_norm" and not spec.box.convs):
            changes[key] = "head_norm"
    if spec.backbone.name in ("resnet18", "resnet34"):
        changes["stride_in_1x1"] = False
    if spec.backbone.returned_layers == ((1, 2, 3, 4) if spec.neck.is_pyramid else (4,)) and not spec.own_modules:
        changes["returned_layers"] = ()
    if spec.override({"cascade_reg_weights": ()}).box.stages == spec.box.stages:
        changes["cascade_reg_weights"] = ()
    usual_levels = tuple(range(spec.anchors.levels - (spec.neck.extra_levels if spec.neck.is_pyramid else 0)))
    for part in ("box", *spec.heads):
        if own[f"{part}_sampling_ratio"] == spec.box.sampling_ratio:
            changes[f"{part}_sampling_ratio"] = -1
        if own[f"{part}_pool_levels"] == usual_levels:
            changes[f"{part}_pool_levels"] = ()
    return spec.override(changes)
