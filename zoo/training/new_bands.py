"""Adapting a model to the bands of a dataset's images."""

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
    """Adapt the model in place to read the images as they are stored, unless they are photos.

    `bands` is the recipe's: "all", "rgb", or band numbers from 1 with commas between.
    """
    transform = model._metadata.spec.transform
    numbers = [] if bands in ("all", "rgb") else [int(band) for band in bands.split(",")]
    survey = None if bands == "rgb" else (survey_bands(dataset) or PHOTOS)
    if survey and _keeps_its_bands(transform, survey.layout, numbers):
        return
    if survey is None or _is_rgb(survey.layout, numbers):
        if transform.band_ranges:
            _apply_settings(model, PHOTOS.settings([1, 2, 3], transform) | {"band_ranges": (), "channel_bands": ()})
        return
    if not numbers and survey.layout.bands > MAX_BANDS:
        raise ZooError(
            f"The images have {survey.layout}, and a model reads up to {MAX_BANDS}. "
            "Choose some with --bands (bands= in Python)."
        )
    all_bands = range(1, survey.layout.bands + 1)
    _apply_settings(model, survey.settings(numbers or all_bands, transform))


def _is_rgb(layout: BandLayout, numbers: list[int]) -> bool:
    """Return whether the selected bands are 8-bit R, G and B, which every model for photos reads."""
    selected = numbers or list(range(1, layout.bands + 1))
    return layout.pixel_type == "uint8" and layout.bands >= 3 and selected == [1, 2, 3]


def _keeps_its_bands(transform: TransformSettings, layout: BandLayout, numbers: list[int]) -> bool:
    """Return whether an earlier run has fitted the model to such images. Other ranges would undo what it learnt."""
    is_same_kind = bool(transform.band_ranges) and layout == (transform.image_bands, transform.pixel_type)
    return is_same_kind and numbers in ([], list(dict.fromkeys(transform.channel_bands)))


def _apply_settings(model: RCNN, settings: dict) -> None:
    """Change the model's input settings in place, and its first convolution if the number of channels changes."""
    old_transform = model._metadata.spec.transform
    spec = model._metadata.spec.override(settings)
    if spec.transform.in_channels != old_transform.in_channels:
        first_conv = first_layer(model.backbone.body)
        if first_conv is None or "backbone" in spec.own_modules:
            raise ZooError(
                f"backbone is your own module, for {old_transform.in_channels} channels. Choose as many with "
                f"--bands (bands= in Python), or build it for {spec.transform.in_channels}."
            )
        _set_in_channels(first_conv, spec.transform.in_channels, old_transform.channel_order == "bgr")
    model._metadata = model._metadata.with_spec(spec)
    model.transform = Transform(spec.transform)
    mark_as_built(model)


def _set_in_channels(layer: nn.Conv2d, count: int, is_reversed: bool) -> None:
    """Add input channels with zero filters, so that the model starts out seeing what it saw in the first three.

    The weight [out, in, kH, kW] becomes [out, count, kH, kW]. With `is_reversed`, as in a BGR model, the layer reads
    the bands last to first, so the new channels go in front.
    """
    extra = count - layer.in_channels
    before, after = (extra, 0) if is_reversed else (0, extra)
    weight = torch.nn.functional.pad(layer.weight.detach(), (0, 0, 0, 0, before, after))
    layer.weight = nn.Parameter(weight, layer.weight.requires_grad)
    layer.in_channels = count
