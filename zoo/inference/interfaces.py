"""Between what every engine takes and gives, and the inputs and outputs that a file's preset has chosen."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from ..graph.contract import Contract
from .engine import Arrays


def file_inputs(contract: Contract, inputs: Mapping[str, np.ndarray]) -> Arrays:
    """Gives the file's inputs, from an engine's images [B, H, W, C] and any thresholds."""
    preset = contract.preset
    name = contract.inputs[0]
    others = dict(inputs)
    images = others.pop("images")
    if preset.bgr:
        images = images[..., ::-1]
    if preset.channels_first:
        images = images.transpose(0, 3, 1, 2)
    if preset.float_input and not contract.card.spec.transform.band_ranges:
        images = images / np.float32(255)
    if preset.interface:
        images = images[0] if preset.interface == "torchvision" else _preprocessed(images, contract)
    dtype, _ = contract.declared_signature()[name]
    return {name: np.ascontiguousarray(images, dtype), **others}


def engine_outputs(contract: Contract, outputs: Arrays, images: np.ndarray) -> Arrays:
    """Gives the outputs of `Contract.signature`, from the file's own for these images."""
    if contract.preset.interface == "torchvision":
        return _from_torchvision(outputs, contract.card.spec.box.detections_per_img)
    if contract.preset.interface == "mmdeploy":
        size = images.shape[1], images.shape[2]
        return _from_mmdeploy(outputs, np.array(size, np.float32) / np.array(_input_size(size, contract), np.float32))
    if contract.other_types:
        ports = contract.signature(*images.shape[:3])
        return {name: values.astype(ports[name][0], copy=False) for name, values in outputs.items()}
    return outputs


def _from_torchvision(outputs: Arrays, rows: int) -> Arrays:
    count = len(outputs["scores"])
    if "masks" in outputs:
        outputs = outputs | {"masks": outputs["masks"][:, 0] > 0.5}
    padded = {name: np.zeros((1, rows, *values.shape[1:]), values.dtype) for name, values in outputs.items()}
    for name, values in outputs.items():
        padded[name][0, :count] = values
    return padded | {"num_detections": np.array([count], np.int64)}


def _from_mmdeploy(outputs: Arrays, scale: np.ndarray) -> Arrays:
    """`scale` leads from the input's height and width to the image's."""
    found = dict(outputs)
    rows = found.pop("dets")
    is_real = rows[..., 4] > 0
    found |= {"boxes": rows[..., :4] * np.tile(scale[::-1], 2), "scores": rows[..., 4]}
    return found | {"labels": found["labels"] + is_real, "num_detections": is_real.sum(1, dtype=np.int64)}


def _input_size(size: tuple[int, int], contract: Contract) -> list[int]:
    transform = contract.card.spec.transform
    if not contract.preset.resizes:
        return list(size)
    return transform.resized(*size)


def _preprocessed(images: np.ndarray, contract: Contract) -> np.ndarray:
    """Resizes and normalises images [B, C, H, W], as a program does for mmdeploy's file."""
    transform = contract.card.spec.transform
    height, width = _input_size((images.shape[2], images.shape[3]), contract)
    if transform.antialias:
        planes = [Image.fromarray(plane) for image in images for plane in image]
        resized = [np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR)) for plane in planes]
        images = np.reshape(resized, (*images.shape[:2], height, width))
    else:
        images = _resized_rows(_resized_rows(images, height).swapaxes(2, 3), width).swapaxes(2, 3)
    mean, std = np.array([transform.image_mean, transform.image_std], np.float32)[:, :, None, None]
    images = (images - mean) / std
    return images[:, ::-1] if transform.channel_order == "bgr" else images


def _resized_rows(images: np.ndarray, height: int) -> np.ndarray:
    """Interpolates between two rows, as torch and OpenCV do. Pillow always smooths when it shrinks."""
    last = images.shape[2] - 1
    at = ((np.arange(height, dtype=np.float32) + 0.5) * np.float32(images.shape[2] / height) - 0.5).clip(0, last)
    low = at.astype(int)
    share = (at - np.floor(at))[:, None]
    return images[:, :, low] * (1 - share) + images[:, :, np.minimum(low + 1, last)] * share
