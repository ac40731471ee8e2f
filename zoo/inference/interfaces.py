"""Converting between the inputs and outputs that all engines share, and those that a file's preset has chosen."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from ..graph.contract import Contract
from .engine import Arrays


def file_inputs(contract: Contract, inputs: Mapping[str, np.ndarray]) -> Arrays:
    """Convert an engine's images [B, H, W, C], and any thresholds, to the file's inputs."""
    preset = contract.preset
    name = contract.inputs[0]
    thresholds = dict(inputs)
    images = thresholds.pop("images")
    if preset.bgr:
        images = images[..., ::-1]
    if preset.channels_first:
        images = images.transpose(0, 3, 1, 2)
    if preset.float_input and not contract.metadata.spec.transform.band_ranges:
        images = images / np.float32(255)
    if preset.interface:
        images = images[0] if preset.interface == "torchvision" else _preprocess(images, contract)
    dtype, _ = contract.declared_signature()[name]
    return {name: np.ascontiguousarray(images, dtype), **thresholds}


def engine_outputs(contract: Contract, outputs: Arrays, images: np.ndarray) -> Arrays:
    """Convert the file's outputs for these images to those of `Contract.signature`."""
    if contract.preset.interface == "torchvision":
        return _from_torchvision(outputs, contract.metadata.spec.box.detections_per_img)
    if contract.preset.interface == "mmdeploy":
        size = images.shape[1], images.shape[2]
        scale = np.array(size, np.float32) / np.array(_input_size(size, contract), np.float32)
        return _from_mmdeploy(outputs, scale)
    if contract.other_types:
        ports = contract.signature(*images.shape[:3])
        return {name: values.astype(ports[name][0], copy=False) for name, values in outputs.items()}
    return outputs


def _from_torchvision(outputs: Arrays, max_detections: int) -> Arrays:
    """Pad one image's outputs, in torchvision's form, to a batch of one."""
    count = len(outputs["scores"])
    if "masks" in outputs:
        outputs = outputs | {"masks": outputs["masks"][:, 0] > 0.5}
    padded = {}
    for name, values in outputs.items():
        padded[name] = np.zeros((1, max_detections, *values.shape[1:]), values.dtype)
        padded[name][0, :count] = values
    return padded | {"num_detections": np.array([count], np.int64)}


def _from_mmdeploy(outputs: Arrays, scale: np.ndarray) -> Arrays:
    """Convert mmdeploy's outputs. `scale` is the image's height and width over the input's."""
    converted = dict(outputs)
    dets = converted.pop("dets")  # [B, N, 5]: a box and its score
    is_valid = dets[..., 4] > 0
    converted["boxes"] = dets[..., :4] * np.tile(scale[::-1], 2)
    converted["scores"] = dets[..., 4]
    converted["labels"] = converted["labels"] + is_valid  # mmdeploy counts classes from 0, without the background
    converted["num_detections"] = is_valid.sum(1, dtype=np.int64)
    return converted


def _input_size(size: tuple[int, int], contract: Contract) -> list[int]:
    transform = contract.metadata.spec.transform
    if not contract.preset.resizes:
        return list(size)
    return transform.resized(*size)


def _preprocess(images: np.ndarray, contract: Contract) -> np.ndarray:
    """Resize and normalise images [B, C, H, W], which mmdeploy's interface leaves to the caller."""
    transform = contract.metadata.spec.transform
    height, width = _input_size((images.shape[2], images.shape[3]), contract)
    if transform.antialias:
        planes = [Image.fromarray(plane) for image in images for plane in image]
        resized = [np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR)) for plane in planes]
        images = np.reshape(resized, (*images.shape[:2], height, width))
    else:
        images = _resize_rows(images, height)
        images = _resize_rows(images.swapaxes(2, 3), width).swapaxes(2, 3)
    mean, std = np.array([transform.image_mean, transform.image_std], np.float32)[:, :, None, None]
    images = (images - mean) / std
    return images[:, ::-1] if transform.channel_order == "bgr" else images


def _resize_rows(images: np.ndarray, height: int) -> np.ndarray:
    """Resize images [B, C, H, W] linearly along H without antialiasing, as torch and OpenCV do and Pillow cannot."""
    last = images.shape[2] - 1
    centres = np.arange(height, dtype=np.float32) + 0.5
    positions = (centres * np.float32(images.shape[2] / height) - 0.5).clip(0, last)
    above = positions.astype(int)
    below = np.minimum(above + 1, last)
    weight = (positions - np.floor(positions))[:, None]
    return images[:, :, above] * (1 - weight) + images[:, :, below] * weight
