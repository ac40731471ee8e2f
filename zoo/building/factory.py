"""Build a model from its settings and tensors."""

import copy
from dataclasses import replace
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import ZooError
from ..files import PathLike
from ..nn.rcnn import RCNN
from ..nn.reset_layers import layer_hashes
from ..nn.second_stage import named_outputs
from ..registry.own_modules import Modules
from ..registry.settings import HEADS
from ..resolving.first_use import Unchecked, check_first_use
from ..resolving.locate import Location, locate_file
from ..resolving.resolve import ResolvedModel, resolve
from .load_tensors import as_tensor, count_axes, count_dependent_layers, load_tensors, set_requires_grad

KEYWORDS_THAT_RESET_LAYERS = ("num_classes", "num_keypoints", "anchor_sizes", "aspect_ratios", "rpn_anchor_generator")

_modules_in_models: WeakSet[nn.Module] = WeakSet()


def create_model(name: PathLike, weights: PathLike | None = "default", **overrides: Any) -> RCNN:
    """Build an eager PyTorch model, in eval mode and by default with trained weights.

    Changing the number of classes, keypoints or anchors puts new predictors on the otherwise trained weights. If only
    `label_names` changed that number, the model refuses to predict until it is trained.

    Args:
        name: A catalogue name from `list_models`, a model's YAML file, a checkpoint, the folder of a run or of a
            published model, or `hf://owner/repo`.
        weights: `"default"`, a tag of the catalogue model, a file or such a folder, `hf://owner/repo`, or `None` for
            random weights. For a YAML file, the default is the backbone's ImageNet weights. A checkpoint given as
            `name` brings its own weights.
        **overrides: Any key of a model's YAML file, which includes torchvision's keywords such as `num_classes`,
            `min_size` and `box_score_thresh`. `label_names` lists the class names, with or without `__background__`
            in front. `allow_untrained=True` lets a model with new predictors predict. `config`, `labels` and custom
            modules are as in `load_model`.

    Returns:
        The model, which is called as torchvision's detection models are.

    Raises:
        ZooError: If the name, the weights or a setting is unknown or invalid, or the weights cannot be read or do not
            fit the model.

    Example:
        ```python
        import torch
        import zoo

        model = zoo.create_model("maskrcnn_resnet18_fpn_lite", box_score_thresh=0.5)
        with torch.no_grad():
            detections = model([torch.rand(3, 240, 320)])[0]

        to_fine_tune = zoo.create_model("maskrcnn_resnet18_fpn_lite", label_names=["cat", "dog"])
        ```
    """
    return model_for_user(name, weights, **overrides)


def load_model(source: PathLike, **overrides: Any) -> RCNN:
    """Load a checkpoint as an eager PyTorch model, in eval mode.

    Args:
        source: The folder of a run or of a published model, `hf://owner/repo`, or a checkpoint file. That may be from
            rcnn-zoo, detectron2 or mmdetection, or be a torchvision state dict.
        **overrides: The overrides of `create_model`, and these:

            - `config`: the detectron2 or mmdetection configuration, if that is neither inside the checkpoint nor a
              `config.yaml` beside it.
            - `labels`: a file of class names, one on each line, or COCO annotations.
            - `backbone`: a module of yours that computes the feature maps, with or without the neck. Other custom
              modules that the checkpoint was trained with go under torchvision's keywords, such as `box_head`. Each
              gets its weights from the checkpoint and becomes part of the model. One that is already part of an
              earlier model is copied first.

    Returns:
        The model, which is called as torchvision's detection models are.

    Raises:
        ZooError: If the file cannot be read, its weights do not fit the model, or a configuration or custom module that
            it needs is missing.

    Example:
        ```python
        import zoo

        zoo.save_model(zoo.create_model("fasterrcnn_resnet18_fpn_lite"), "model.safetensors")
        model = zoo.load_model("model.safetensors", box_score_thresh=0.5)
        ```
    """
    return model_for_user(locate_file(source, "safetensors"), **overrides)


def model_for_user(
    model: PathLike | Location, weights: Any = "default", allow_untrained: bool = False, **overrides: Any
) -> RCNN:
    """Build an eager model from the arguments of `create_model`.

    A caller who asks for new predictors explicitly, as with `num_classes`, may run them untrained. Training loops do so
    before their first step.
    """
    built = build(resolve(model, weights, **overrides))
    asks_for_new_layers = any(overrides.get(key) is not None for key in KEYWORDS_THAT_RESET_LAYERS)
    built._allows_untrained = allow_untrained or asks_for_new_layers
    return built


def build(resolved: ResolvedModel) -> RCNN:
    """Build the model in eval mode, and record in its metadata which layers were reset.

    If the classes changed, one that the weights know by name keeps its rows, and a new one starts as their mean. If the
    keypoints or anchors changed, the layers that predict them start at random, and so does a new head.
    """
    check_first_use(resolved.unchecked, _detect_eagerly)
    model = RCNN(resolved.metadata, resolved.pretrained_backbone, _copy_if_shared(resolved.modules))
    _check_counts_can_change(resolved)
    layers = count_dependent_layers(resolved.metadata.spec)
    changed_layers = [layer for count in resolved.changed_counts for layer in layers.get(count, ())]
    for head in resolved.new_heads:
        head_layers = [f"roi_heads.{head}_{layer}" for layer in HEADS[head].layers]
        changed_layers += [layer for layer in head_layers if model.get_submodule(layer).state_dict()]
    if resolved.tensors:
        remapped = {}
        for key, values in resolved.tensors.items():
            layer_name = key.rpartition(".")[0]
            if resolved.row_names and layer_name in layers["num_classes"]:
                for axis in count_axes(model.get_submodule(layer_name), key):
                    rows = as_tensor(values).movedim(axis, 0)
                    values = _class_rows(resolved.metadata.labels.names, resolved.row_names, rows).movedim(0, axis)
                remapped[key] = values
        random_layers = [layer for layer in changed_layers if f"{layer}.weight" not in remapped]
        load_tensors(model, resolved.tensors | remapped, resolved.source, random_layers, resolved.misfit_hint)
    set_requires_grad(model, resolved.trained)
    hashes = {layer: layer_hashes(model, layer) for layer in changed_layers}
    model._metadata = replace(resolved.metadata, reset_layers=resolved.metadata.reset_layers | hashes)
    _modules_in_models.update(model.modules())
    return model.eval()


def _copy_if_shared(modules: Modules) -> Modules:
    """Return the user's modules, or copies if one has a layer of an earlier model, which loading would change."""
    is_shared = any(layer in _modules_in_models for module in modules.values() for layer in module.modules())
    return copy.deepcopy(dict(modules)) if is_shared else modules


@torch.no_grad()
def _detect_eagerly(unchecked: Unchecked, image: np.ndarray) -> dict[str, np.ndarray]:
    """Build the model, and return its padded outputs by name for one image [H, W, C] from 0 to 255."""
    with torch.random.fork_rng(devices=[]):  # so that a seeded script draws the same numbers on its first run
        model = build(ResolvedModel(unchecked.metadata, unchecked.tensors, unchecked.metadata.name))
    pixels = torch.from_numpy(image).permute(2, 0, 1) / 255
    outputs = named_outputs(model._detections([pixels]))
    return {name: values.numpy() for name, values in outputs.items()}


def _check_counts_can_change(resolved: ResolvedModel) -> None:
    """Raise if a changed number of classes, keypoints or anchors would need a custom module to be rebuilt."""
    for count in resolved.changed_counts:
        for name in resolved.metadata.spec.own_modules_with(count):
            needed = resolved.metadata.spec.counts[count]
            raise ZooError(
                f"{name} is your own module, so it cannot be rebuilt for {count} = {needed}. Build it with that number "
                "yourself."
            )


def _class_rows(names: tuple[str, ...], trained_names: tuple[str, ...], values: Tensor) -> Tensor:
    """Rearrange a predictor's weight or bias, which was trained for `trained_names`, for the classes `names`.

    A new class starts as the mean of the trained ones, from which it learns faster than from noise.
    """
    values = values.float()
    if len(values) % len(trained_names):  # loading will say that it does not fit
        return values
    rows = values.unflatten(0, (len(trained_names), -1))
    new_rows = []
    for name in names:
        if name in trained_names:
            new_rows.append(rows[trained_names.index(name)])
        else:
            new_rows.append(rows[1:].mean(0))  # without the background
    return torch.cat(new_rows)


def with_full_state_dict(resolved: ResolvedModel) -> ResolvedModel:
    """Draw any random weights now, so that all the files and models that are made from the result agree."""
    model = build(resolved)
    return ResolvedModel(model._metadata, model.state_dict(), resolved.source, modules=resolved.modules)
