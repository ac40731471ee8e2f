"""Read the preprocessing and the class names from an mmdetection configuration's test pipeline and dataset."""

from typing import Any

from ...errors import ZooError
from ...registry.catalogue import find_labels
from ...text import plural
from ..configs.sections import Section
from ..conventions import Settings, normalisation_settings
from .values import read_part, read_type, strip_scope

LOADING = ("LoadImageFromFile", "LoadImageFromNDArray", "LoadImageFromWebcam", "LoadMultiChannelImageFromFiles")
RESIZING = ("Resize", "RResize")
FLIPPING = ("RandomFlip", "RRandomFlip")
ON_LABELS = ("LoadAnnotations", "ConvertBoxType", "ConvertMask2BoxType")
WITHOUT_EFFECT = (*ON_LABELS, "PackDetInputs", "ImageToTensor", "DefaultFormatBundle", "Collect", *FLIPPING)
# The steps that must come in this order, each under a setting that it produces.
ORDERED_STEPS = {
    "min_size": "Resize",
    "image_mean": "Normalize",
    "size_divisible": "Pad",
}
DATASETS = {"test_dataloader": "dataset", "data": "test"}  # where versions 3 and 2 keep the test set
# For each type of dataset that has classes of its own: our label set that starts with them, and any that follow.
DATASET_CLASSES = {
    "CocoDataset": ("coco80", ()),
    "DOTADataset": ("dota", ()),
    "DOTAv15Dataset": ("dota", ("container-crane",)),
    "DOTAv2Dataset": ("dota", ("container-crane", "airport", "helipad")),
    "SARDataset": (None, ("ship",)),
    "HRSCDataset": (None, ("ship",)),
}


def input_settings(config: Section, model: Section, has_pyramid: bool) -> Settings:
    """Read the resizing, normalisation and padding from the test pipeline, and from any `data_preprocessor`."""
    dataset = _test_set(config)
    channels = model.find("backbone", "in_channels") or model.find("backbone", "in_chans") or 3
    settings = _steps(dataset.sections("pipeline"), channels)
    if model.get("data_preprocessor", None) is not None:
        if "image_mean" in settings:
            model.report_unsupported("data_preprocessor", "the test pipeline normalises too")
        settings |= _preprocessor(read_part(model, "data_preprocessor", "DetDataPreprocessor"), channels)
    if "image_mean" not in settings:
        raise ZooError(f"{dataset.path('pipeline')} is not supported without a Normalize step or a data_preprocessor.")
    divisor = settings.setdefault("size_divisible", 1)
    if has_pyramid and divisor % 32:
        raise ZooError(f"padding to a multiple of {divisor} is not supported: a pyramid needs a multiple of 32.")
    return settings | {"resize": "min_size" in settings}


def _test_set(config: Section) -> Section:
    """Return the section that holds the test pipeline, wherever this version of mmdetection keeps it."""
    for outer, inner in DATASETS.items():
        if config.find(outer, inner) is None:
            continue
        dataset = config.unchecked_section(config.find(outer, inner), f"{outer}.{inner}")
        while "pipeline" not in dataset.values:  # a wrapper, such as ConcatDataset
            key = "datasets" if "datasets" in dataset.values else "dataset"
            wrapped = dataset.get(key)
            first = wrapped[0] if isinstance(wrapped, list) else wrapped
            dataset = config.unchecked_section(first, dataset.path(key))
        return dataset
    if "test_pipeline" in config.values:
        return config.unchecked_section({"pipeline": config.get("test_pipeline")}, "test")
    raise ZooError("it has no test pipeline, which says how images are resized.")


def _steps(steps: list[Section], channels: int, outer: Section | None = None) -> Settings:
    """Read a list of pipeline steps. `outer` is the MultiScaleFlipAug that contains them in version 2."""
    settings: Settings = {}
    for step in steps:
        step_settings = _step(step, channels, outer)
        order = [key for key in (*settings, *step_settings) if key in ORDERED_STEPS]
        if order != [key for key in ORDERED_STEPS if key in order]:
            step.report_unsupported("type", f"only one each of {', '.join(ORDERED_STEPS.values())} is, in that order")
        settings |= step_settings
    return settings


def _step(step: Section, channels: int, outer: Section | None) -> Settings:
    """Read one pipeline step for images of this many `channels`. `outer` is as for `_steps`."""
    kind = read_type(step, *LOADING, "MultiScaleFlipAug", *RESIZING, "Normalize", "Pad", *WITHOUT_EFFECT)
    if kind in LOADING:
        # Of a file with further channels, OpenCV reverses the first three only, which no setting here describes.
        if channels > 3 and kind == "LoadImageFromFile":
            step.report_unsupported("type", f"it reverses only the first 3 of the {channels} channels")
        if channels == 3:
            step.require(color_type="color")
        else:
            step.one_of("color_type", ["grayscale", "unchanged"], "unchanged")
        step.require(channel_order="bgr")
        step.ignore("backend_args", "file_client_args", "to_float32", "imdecode_backend", "ignore_empty")
        return {}
    if kind == "MultiScaleFlipAug":
        step.require(flip=False)
        step.ignore("flip_direction", "img_scale", "scale_factor")
        return _steps(step.sections("transforms"), channels, step)
    if kind in RESIZING:
        return _resize(step, outer)
    if kind == "Normalize":
        return _normalisation(step.get("mean"), step.get("std"), step.get("to_rgb", True), channels)
    if kind == "Pad" and outer:  # version 3 pads here before normalising, which gives other values
        step.require(size=None, pad_to_square=False, pad_val=0)
        return {"size_divisible": step.get("size_divisor")}
    if kind == "Pad" or (kind in FLIPPING and not outer):
        step.report_unsupported("type", "in this place it changes the image")
    step.ignore_the_rest()
    return {}


def _normalisation(mean: list[float], std: list[float], swaps_red_and_blue: bool, channels: int) -> Settings:
    """Convert a mean and std, where a single value serves all channels. Three channels are loaded as BGR."""
    if swaps_red_and_blue and channels > 3:
        raise ZooError(f"swapping red and blue in {channels} channels is not supported.")
    if len(mean) == 1:
        mean = mean * channels
    if len(std) == 1:
        std = std * channels
    if len(mean) != channels:
        raise ZooError(f"the backbone takes {plural(channels, 'channel')}, and the mean has {len(mean)}.")
    return normalisation_settings(mean, std, "bgr" if channels == 3 and not swaps_red_and_blue else "rgb")


def _resize(step: Section, outer: Section | None) -> Settings:
    """Read a Resize step. Its scale is in `outer`, version 2's MultiScaleFlipAug, if there is one."""
    step.require(interpolation="bilinear")
    step.ignore("bbox_clip_border", "clip_object_border")
    uses_pillow = step.one_of("backend", ["cv2", "pillow"], "cv2") == "pillow"
    keeps_ratio = step.get("keep_ratio", outer is not None)
    sizes, key = (outer, "img_scale") if outer else (step, "scale")
    step.ignore(key)  # the outer one wins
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
        step.report_unsupported(key, "only one scale is")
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
    """Return the fields of `ParsedConfig` for the test set's class names, or for those that its type implies."""
    try:
        dataset = _test_set(config)
    except ZooError:  # reading the pipeline has already reported the cause
        return {}
    names = dataset.find("metainfo", "classes") or dataset.find("classes")
    kind = strip_scope(str(dataset.find("type")))
    if names is None and kind in DATASET_CLASSES:
        label_set, further_names = DATASET_CLASSES[kind]
        first_names = find_labels(label_set).names[1:] if label_set else ()
        return {"implied_names": first_names + further_names, "implied_by": f"{kind}, which its configuration uses"}
    return {"class_names": names}
