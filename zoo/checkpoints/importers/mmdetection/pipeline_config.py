"""What happens to an image before the model sees it, and what the classes are called."""

from typing import Any

from ....errors import ZooError
from ....registry.catalogue import find_labels
from ..configs.sections import Section
from ..conventions import Configured, Settings, normalisation
from .values import part, type_of

LOADING = ("LoadImageFromFile", "LoadImageFromNDArray", "LoadImageFromWebcam")
WITHOUT_EFFECT = ("LoadAnnotations", "PackDetInputs", "ImageToTensor", "DefaultFormatBundle", "Collect", "RandomFlip")
# In their order, each under a setting that it gives.
NEEDED_STEPS = {
    "min_size": "Resize",
    "image_mean": "Normalize",
    "size_divisible": "Pad",
}
DATASETS = {"test_dataloader": "dataset", "data": "test"}  # where versions 3 and 2 keep the test set


def input_settings(config: Section, model: Section) -> Settings:
    dataset = _test_set(config)
    settings = _steps(dataset.sections("pipeline"))
    for step in dataset.children:
        step.check_all_read()
    if model.get("data_preprocessor", None) is not None:
        if "image_mean" in settings:
            model.refuse("data_preprocessor", "the test pipeline normalises too")
        settings |= _preprocessor(part(model, "data_preprocessor", "DetDataPreprocessor"))
    for key, step_name in NEEDED_STEPS.items():
        if key not in settings:
            raise ZooError(f"{dataset.path('pipeline')} without a {step_name}, or its equal, is not supported.")
    return settings


def _test_set(config: Section) -> Section:
    for outer, inner in DATASETS.items():
        if config.find(outer, inner) is None:
            continue
        dataset = Section(config.find(outer, inner), f"{outer}.{inner}")
        while "pipeline" not in dataset.values:  # a wrapper, such as ConcatDataset
            dataset = dataset.sections("datasets" if "datasets" in dataset.values else "dataset")[0]
        return dataset
    if "test_pipeline" in config.values:
        return Section({"pipeline": config.get("test_pipeline")}, "test")
    raise ZooError("it has no test pipeline, which says how images are resized.")


def _steps(steps: list[Section], scale: Any = None) -> Settings:
    settings: Settings = {}
    for step in steps:
        own = _step(step, scale)
        order = [key for key in (*settings, *own) if key in NEEDED_STEPS]
        if order != [key for key in NEEDED_STEPS if key in order]:
            step.refuse("type", f"only one each of {', '.join(NEEDED_STEPS.values())} is, in that order")
        settings |= own
    return settings


def _step(step: Section, scale: Any = None) -> Settings:
    # `scale` is that of version 2's MultiScaleFlipAug, for the steps inside it.
    kind = type_of(step, *LOADING, "MultiScaleFlipAug", "Resize", "Normalize", "Pad", *WITHOUT_EFFECT)
    if kind in LOADING:
        step.require(color_type="color", channel_order="bgr")
        step.ignore("backend_args", "file_client_args", "to_float32", "imdecode_backend", "ignore_empty")
        return {}
    if kind == "MultiScaleFlipAug":
        step.require(flip=False)
        step.ignore("flip_direction")
        return _steps(step.sections("transforms"), _one_scale(step, "img_scale"))
    if kind == "Resize":
        return _resize(step, scale)
    if kind == "Normalize":
        return normalisation(step.get("mean"), step.get("std"), "rgb" if step.get("to_rgb", True) else "bgr")
    if kind == "Pad" and scale is not None:  # version 3 pads here before normalising, which gives other values
        step.require(size=None, pad_to_square=False, pad_val=0)
        return {"size_divisible": step.get("size_divisor")}
    if kind == "Pad" or (kind == "RandomFlip" and scale is None):
        step.refuse("type", "in this place it changes the image")
    step.ignore_the_rest()
    return {}


def _resize(step: Section, scale: Any) -> Settings:
    step.one_of("keep_ratio", [True], scale is not None)
    step.require(interpolation="bilinear")
    step.ignore("bbox_clip_border", "clip_object_border")
    if scale is None:
        scale = _one_scale(step, "scale")
    else:
        step.ignore("img_scale")  # the outer one wins
    uses_pillow = step.one_of("backend", ["cv2", "pillow"], "cv2") == "pillow"
    return {"min_size": min(scale), "max_size": max(scale), "resize_antialias": uses_pillow}


def _one_scale(step: Section, key: str) -> list[int]:
    scale = step.get(key)
    if isinstance(scale, int):
        return [scale, scale]
    if not isinstance(scale[0], list):
        return scale
    if len(scale) > 1:
        step.refuse(key, "only one scale is")
    return scale[0]


def _preprocessor(section: Section) -> Settings:
    section.require(pad_value=0)
    section.ignore("pad_mask", "mask_pad_value", "pad_seg", "seg_pad_value")
    section.ignore("boxtype2tensor", "non_blocking", "batch_augments")
    swaps = [section.get("bgr_to_rgb", False), section.get("rgb_to_bgr", False)]  # of images that are loaded as BGR
    mean = section.get("mean", None) or [0, 0, 0]
    std = section.get("std", None) or [1, 1, 1]
    divisor = section.get("pad_size_divisor", 1)
    if divisor % 32:
        section.refuse("pad_size_divisor", "only a multiple of 32 is", divisor)
    return normalisation(mean, std, "rgb" if any(swaps) else "bgr") | {"size_divisible": divisor}


def configured(settings: Settings, config: Section) -> Configured:
    """Adds the test set's own class names, or COCO's for a CocoDataset that gives none."""
    dataset = _test_set(config)
    names = dataset.find("metainfo", "classes") or dataset.find("classes")
    if names is None and dataset.find("type") == "CocoDataset":
        return Configured(settings, None, find_labels("coco80").names[1:], "CocoDataset, which its configuration uses")
    return Configured(settings, names)
