"""Building RoI poolers from settings or from torchvision's, and reading their settings back."""

from collections.abc import Sequence
from typing import Any

from ..errors import ZooError
from ..ops import MultiScaleRoIAlign
from ..ops.rotated_pooling import MultiScaleRoIAlignRotated
from ..registry.settings import RegionSettings
from .necks import Levels


def new_pooler(settings: RegionSettings, levels: Levels, skipped: int, is_rotated: bool = False) -> MultiScaleRoIAlign:
    """Build a box stage's or a head's pooler. Level numbers count the `skipped` finest levels too."""
    names_by_number = dict(enumerate(levels.names, skipped))
    last_level = max(names_by_number)
    if max(settings.pool_levels, default=0) > last_level:
        raise ZooError(
            f"{settings.name}_pool_levels asks for level {max(settings.pool_levels)}, but the last is {last_level}."
        )
    names = [names_by_number[number] for number in settings.pool_levels if number >= skipped]
    options = settings.pool_size, settings.sampling_ratio, settings.canonical_scale, settings.roi_aligned
    kind = MultiScaleRoIAlignRotated if is_rotated else MultiScaleRoIAlign
    return _pooler(kind, levels, names or list(levels.pooled), *options)


def converted_pooler(pooler: Any, levels: Levels, aligned: bool = False) -> MultiScaleRoIAlign:
    """Convert torchvision's pooler to ours. Like torchvision, ignore the level names that the neck lacks."""
    options = pooler.output_size, max(pooler.sampling_ratio, 0), _canonical_scale(pooler), aligned
    return _pooler(MultiScaleRoIAlign, levels, pooler.featmap_names, *options)


def _pooler(
    kind: type[MultiScaleRoIAlign],
    levels: Levels,
    featmap_names: Sequence[str],
    output_size: Any,
    sampling_ratio: int,
    canonical_scale: float,
    aligned: bool,
) -> MultiScaleRoIAlign:
    names = [name for name in levels.names if name in featmap_names]
    if not names:
        raise ZooError(f"A pooler reads the levels {list(featmap_names)}, but the model has {levels.names}.")
    strides = [levels.strides[name] for name in names]
    return kind(names, output_size, sampling_ratio, strides=strides, aligned=aligned, canonical_scale=canonical_scale)


def pooler_settings(poolers: dict[str, Any], levels: Levels, skipped: int = 0) -> dict[str, Any]:
    """Return the settings that describe poolers, ours or torchvision's. `poolers` is keyed by part, such as "box"."""
    ratios = {part: max(pooler.sampling_ratio, 0) for part, pooler in poolers.items()}
    settings: dict[str, Any] = {"roi_sampling_ratio": ratios["box"]}
    names_by_number = dict(enumerate(levels.names, skipped))
    for part, pooler in poolers.items():
        used_levels = {number: name for number, name in names_by_number.items() if name in pooler.featmap_names}
        uses_default_levels = list(used_levels.values()) == list(levels.pooled)
        settings |= {
            f"{part}_pool_size": pooler.output_size[0],
            f"{part}_canonical_scale": _canonical_scale(pooler),
            f"{part}_pool_levels": () if uses_default_levels else tuple(used_levels),
            f"{part}_sampling_ratio": -1 if ratios[part] == ratios["box"] else ratios[part],
        }
    return settings


def _canonical_scale(pooler: Any) -> float:
    """Return the pooler's canonical scale, converted to a canonical level of 4."""
    return float(pooler.canonical_scale * 2 ** (4 - pooler.canonical_level))
