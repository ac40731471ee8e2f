"""Poolers from settings, settings from poolers, and ours from torchvision's."""

from collections.abc import Sequence
from typing import Any

from ..errors import ZooError
from ..ops import MultiScaleRoIAlign
from ..registry.settings import RegionSettings
from .necks import Levels


def new_pooler(settings: RegionSettings, levels: Levels, skipped: int) -> MultiScaleRoIAlign:
    by_number = dict(enumerate(levels.names, skipped))
    if max(settings.pool_levels, default=0) > max(by_number):
        raise ZooError(f"A pooler asks for level {max(settings.pool_levels)}, and the last is {max(by_number)}.")
    names = [by_number[number] for number in settings.pool_levels if number >= skipped] or list(levels.pooled)
    options = settings.pool_size, settings.sampling_ratio, settings.canonical_scale, settings.roi_aligned
    return _pooler(levels, names, *options)


def converted_pooler(theirs: Any, levels: Levels, aligned: bool = False) -> MultiScaleRoIAlign:
    """Gives ours for torchvision's, which passes over the names that the neck lacks."""
    options = theirs.output_size, max(theirs.sampling_ratio, 0), _canonical_scale(theirs), aligned
    return _pooler(levels, theirs.featmap_names, *options)


def _pooler(
    levels: Levels, wanted: Sequence[str], size: Any, samples: int, canonical_scale: float, aligned: bool
) -> MultiScaleRoIAlign:
    names = [name for name in levels.names if name in wanted]
    if not names:
        raise ZooError(f"A pooler reads the levels {list(wanted)}, and the model has {levels.names}.")
    strides = [levels.strides[name] for name in names]
    return MultiScaleRoIAlign(names, size, samples, strides=strides, aligned=aligned, canonical_scale=canonical_scale)


def pooler_settings(poolers: dict[str, Any], levels: Levels, skipped: int = 0) -> dict[str, Any]:
    """Gives the settings of poolers, ours or torchvision's, by their parts' names."""
    samples = {part: max(pooler.sampling_ratio, 0) for part, pooler in poolers.items()}
    settings: dict[str, Any] = {"roi_sampling_ratio": samples["box"]}
    for part, pooler in poolers.items():
        read = {number: name for number, name in enumerate(levels.names, skipped) if name in pooler.featmap_names}
        settings |= {
            f"{part}_pool_size": pooler.output_size[0],
            f"{part}_canonical_scale": _canonical_scale(pooler),
            f"{part}_pool_levels": () if list(read.values()) == list(levels.pooled) else tuple(read),
            f"{part}_sampling_ratio": -1 if samples[part] == samples["box"] else samples[part],
        }
    return settings


def _canonical_scale(pooler: Any) -> float:
    """Gives it for level 4, whichever level the pooler states it for."""
    return float(pooler.canonical_scale * 2 ** (4 - pooler.canonical_level))
