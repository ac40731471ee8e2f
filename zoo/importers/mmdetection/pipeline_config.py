"""What happens to an image before the model sees it, and what the classes are called."""

from typing import Any

from ...errors import ZooError
from ...registry.catalogue import find_labels
from ..configs.sections import Section
from ..conventions import Settings, normalisation
from .values import part, type_of

LOADING = ("LoadImageFromFile", "LoadImageFromNDArray", "LoadImageFromWebcam", "LoadMultiChannelImageFromFiles")
WITHOUT_EFFECT = ("LoadAnnotations", "PackDetInputs", "ImageToTensor", "DefaultFormatBundle", "Collect", "RandomFlip")
# In their order, each under a setting that it gives.
ORDERED_STEPS = {
    "min_size": "Resize",
    "image_mean": "Normalize",
    "size_divisible": "Pad",
}
DATASETS = {"test_dataloader": "dataset", "data": "test"}  # where versions 3 and 2 keep the test set


def input_settings(config: Section, model: Section, has_pyramid: bool) -> Settings:
    dataset = _test_set(config)
    channels = model.find("backbone", "in_channels") or model.find("backbone", "in_chans") or 3
    settings = _steps(dataset.sections("pipeline"), channels)
    if model.get("data_preprocessor", None) is not None:
        if "image_mean" in settings:
            model.refuse("data_preprocessor", "the test pipeline normalises too")
        settings |= _preprocessor(part(model, "data_preprocessor", "DetDataPreprocessor"), channels)
    if "image_mean" not in settings:
        raise ZooError(f"{dataset.path('pipeline')} without a Normalize, or its equal, is not supported.")
    divisor = settings.setdefault("size_divisible", 1)
    if has_pyramid and divisor % 32:
        raise ZooError(f"padding to a multiple of {divisor} is not supported: a pyramid needs one of 32.")
    return settings | {"resize": "min_size" in settings}


def _test_set(config: Section) -> Section:
    for outer, inner in DATASETS.items():
        if config.find(outer, inner) is None:
            continue
        dataset = config.loose(config.find(outer, inner), f"{outer}.{inner}")
        while "pipeline" not in dataset.values:  # a wrapper, such as ConcatDataset
            key = "datasets" if "datasets" in dataset.values else "dataset"
            wrapped = dataset.get(key)
            dataset = config.loose(wrapped[0] if isinstance(wrapped, list) else wrapped, dataset.path(key))
        return dataset
    if "test_pipeline" in config.values:
        return config.loose({"pipeline": config.get("test_pipeline")}, "test")
    raise ZooError("it has no test pipeline, which says how images are resized.")


def _steps(steps: list[Section], channels: int, outer: Section | None = None) -> Settings:
    """`outer` is version 2's MultiScaleFlipAug, for the steps inside it."""
    settings: Settings = {}
    for step in steps:
        own = _step(step, channels, outer)
        order = [key for key in (*settings, *own) if key in ORDERED_STEPS]
        if order != [key for key in ORDERED_STEPS if key in order]:
            step.refuse("type", f"only one each of {', '.join(ORDERED_STEPS.values())} is, in that order")
        settings |= own
    return settings


def _step(step: Section, channels: int, outer: Section | None) -> Settings:
    kind = type_of(step, *LOADING, "MultiScaleFlipAug", "Resize", "Normalize", "Pad", *WITHOUT_EFFECT)
    if kind in LOADING:
        # Of a file with further channels, OpenCV reverses the first three only, which no setting here describes.
        if channels > 3 and kind == "LoadImageFromFile":
            step.refuse("type", f"the order in which it gives {channels} channels is not")
        step.one_of(
            "color_type",
            ["color"] if channels == 3 else ["grayscale", "unchanged"],
            "color" if channels == 3 else "unchanged",
        )
        step.require(channel_order="bgr")
        step.ignore("backend_args", "file_client_args", "to_float32", "imdecode_backend", "ignore_empty")
        return {}
    if kind == "MultiScaleFlipAug":
        step.require(flip=False)
        step.ignore("flip_direction", "img_scale", "scale_factor")
        return _steps(step.sections("transforms"), channels, step)
    if kind == "Resize":
        return _resize(step, outer)
    if kind == "Normalize":
        return _normalisation(step.get("mean"), step.get("std"), step.get("to_rgb", True), channels)
    if kind == "Pad" and outer:  # version 3 pads here before normalising, which gives other values
        step.require(size=None, pad_to_square=False, pad_val=0)
        return {"size_divisible": step.get("size_divisor")}
    if kind == "Pad" or (kind == "RandomFlip" and not outer):
        step.refuse("type", "in this place it changes the image")
    step.ignore_the_rest()
    return {}


def _normalisation(mean: list[float], std: list[float], is_swapped: bool, channels: int) -> Settings:
    """Three channels are loaded as BGR. One value serves all channels."""
    if is_swapped and channels > 3:
        raise ZooError(f"swapping red and blue in {channels} channels is not supported.")
    mean, std = (each * channels if len(each) == 1 else each for each in (mean, std))
    if len(mean) != channels:
        raise ZooError(f"the backbone takes {channels} channels, and the mean has {len(mean)}.")
    return normalisation(mean, std, "bgr" if channels == 3 and not is_swapped else "rgb")


def _resize(step: Section, outer: Section | None) -> Settings:
    step.require(interpolation="bilinear")
    step.ignore("bbox_clip_border", "clip_object_border")
    uses_pillow = step.one_of("backend", ["cv2", "pillow"], "cv2") == "pillow"
    keeps_ratio = step.get("keep_ratio", outer is not None)
    sizes, key = (outer, "img_scale") if outer else (step, "scale")
    step.ignore("img_scale" if outer else "scale")  # the outer one wins
    if sizes.find(key) is None:
        sizes.one_of("scale_factor", [1, [1], [1, 1]])
        return {}
    scale = _one_scale(sizes, key)
    settings = {"min_size": min(scale), "max_size": max(scale), "resize_antialias": uses_pillow}
    return settings if keeps_ratio else settings | {"fixed_size": scale}


def _one_scale(step: Section, key: str) -> list[int]:
    scale = step.get(key)
    if isinstance(scale, int):
        return [scale, scale]
    if not isinstance(scale[0], list):
        return scale
    if len(scale) > 1:
        step.refuse(key, "only one scale is")
    return scale[0]


def _preprocessor(section: Section, channels: int) -> Settings:
    section.require(pad_value=0)
    section.ignore("pad_mask", "mask_pad_value", "pad_seg", "seg_pad_value")
    section.ignore("boxtype2tensor", "non_blocking", "batch_augments")
    swaps = [section.get("bgr_to_rgb", False), section.get("rgb_to_bgr", False)]  # of images that are loaded as BGR
    mean = section.get("mean", None) or [0]
    std = section.get("std", None) or [1]
    return _normalisation(mean, std, any(swaps), channels) | {"size_divisible": section.get("pad_size_divisor", 1)}


def class_names(config: Section) -> dict[str, Any]:
    """Gives the fields of `Configured` for the test set's own names, or COCO's for a CocoDataset that gives none."""
    try:
        dataset = _test_set(config)
    except ZooError:  # reading the pipeline has named the cause
        return {}
    names = dataset.find("metainfo", "classes") or dataset.find("classes")
    if names is None and dataset.find("type") == "CocoDataset":
        return {
            "implied_names": find_labels("coco80").names[1:],
            "implied_by": "CocoDataset, which its configuration uses",
        }
    return {"class_names": names}
