"""Giving a model the bands of a data set's images."""

import torch
from torch import nn

from ..data import Dataset
from ..data.band_ranges import MAX_BANDS, PHOTO, BandSurvey, survey_bands
from ..errors import ZooError
from ..media.bands import BandLayout
from ..nn.backbone_variants import first_layer
from ..nn.part import mark_as_built
from ..nn.rcnn import RCNN
from ..nn.transform import Transform
from ..registry.settings import TransformSettings

PHOTOS = BandSurvey(PHOTO, [], ())


def fit_to_bands(model: RCNN, dataset: Dataset, bands: str) -> None:
    """Has the model take the data's images as they are stored, unless they are photos. `bands` is the recipe's."""
    own = model._card.spec.transform
    numbers = [] if bands in ("all", "rgb") else [int(band) for band in bands.split(",")]
    survey = None if bands == "rgb" else survey_bands(dataset) or PHOTOS
    if survey and _keeps_its_bands(own, survey.layout, numbers):
        return
    if survey is None or _are_colours(survey.layout, numbers):
        if own.band_ranges:
            _apply(model, PHOTOS.settings([1, 2, 3], own) | {"band_ranges": (), "channel_bands": ()})
        return
    if not numbers and survey.layout.bands > MAX_BANDS:
        raise ZooError(f"The images have {survey.layout}, and a model reads up to {MAX_BANDS}. Choose with --bands.")
    _apply(model, survey.settings(numbers or range(1, survey.layout.bands + 1), own))


def _are_colours(layout: BandLayout, numbers: list[int]) -> bool:
    """Tells whether these bands are what every model for photos reads."""
    return (
        layout.pixel_type == "uint8" and layout.bands >= 3 and (numbers or [*range(1, layout.bands + 1)]) == [1, 2, 3]
    )


def _keeps_its_bands(own: TransformSettings, layout: BandLayout, numbers: list[int]) -> bool:
    """Tells whether an earlier run has fitted the model to such images. Other ranges would undo what it learnt."""
    is_same_kind = bool(own.band_ranges) and layout == (own.image_bands, own.pixel_type)
    return is_same_kind and numbers in ([], list(dict.fromkeys(own.channel_bands)))


def _apply(model: RCNN, settings: dict) -> None:
    before = model._card.spec.transform
    spec = model._card.spec.override(settings)
    if spec.transform.in_channels != before.in_channels:
        first = first_layer(model.backbone.body)
        if first is None or "backbone" in spec.own_modules:
            raise ZooError(
                f"backbone is your own module, for {before.in_channels} channels. Choose as many with bands, or build "
                f"it for {spec.transform.in_channels}."
            )
        _set_channels(first, spec.transform.in_channels, before.channel_order == "bgr")
    model._card = model._card.with_spec(spec)
    model.transform = Transform(spec.transform)
    mark_as_built(model)


def _set_channels(layer: nn.Conv2d, count: int, is_reversed: bool) -> None:
    """Gives further channels filters of zero, so that the model starts out seeing what it saw in the first three."""
    further = count - layer.in_channels
    padding = (0, 0, 0, 0, *((further, 0) if is_reversed else (0, further)))
    layer.weight = nn.Parameter(torch.nn.functional.pad(layer.weight.detach(), padding), layer.weight.requires_grad)
    layer.in_channels = count
