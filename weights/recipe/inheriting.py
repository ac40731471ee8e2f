"""The nano model's first weights: an ImageNet backbone, and the lite model's other layers with fewer channels."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor, nn

from zoo.nn.rcnn import RCNN

Layer = nn.Conv2d | nn.ConvTranspose2d | nn.Linear
HEADS = ("box", "mask", "keypoint")
MAX_NORM_SCALE = 8
RIDGE = 1e-6  # of the channels' mean energy


def load_backbone(student: RCNN, classifier: nn.Module) -> None:
    """Copy the tensors of timm's network, which has the same layers in the same order and then a classifier."""
    body = student.backbone.body
    body.load_state_dict(dict(zip(body.state_dict(), classifier.state_dict().values(), strict=False)))
    narrow_outliers(body)


@torch.no_grad()
def narrow_outliers(body: nn.Module) -> None:
    """Scale down the few channels of stage 3 that are 20 times as wide as the rest, and would take up int8's range.

    The next stage scales them up again. That also magnifies their shortcut, which training then makes up for.
    """
    norm = body.get_submodule("stage3.5.block.2.1")
    excess = (norm.get_parameter("weight").abs() / MAX_NORM_SCALE).clamp(min=1)
    for parameter in norm.parameters():
        parameter.div_(excess)
    body.get_parameter("stage4.0.block.0.0.weight").mul_(excess[:, None, None, None])


def inherit_pyramid_and_rpn(student: RCNN, teacher: RCNN) -> None:
    """Copy the pyramid's output convolutions and the RPN. All sizes of anchor start as the teacher's one."""
    blocks = student.backbone.fpn.layer_blocks
    blocks.load_state_dict(nn.ModuleList(teacher.backbone.fpn.layer_blocks[-len(blocks) :]).state_dict())
    for lateral in student.backbone.fpn.inner_blocks.parameters():
        nn.init.zeros_(lateral)  # random ones would send noise into the backbone
    anchors = student.rpn.anchor_generator.settings
    state = teacher.rpn.head.state_dict()
    for key, values in state.items():
        if not key.startswith("conv."):
            by_ratio = values.unflatten(0, (len(anchors.aspect_ratios), -1))
            state[key] = by_ratio.repeat_interleave(len(anchors.sizes[0]), 0).flatten(0, 1)
    student.rpn.head.load_state_dict(state)


@torch.no_grad()
def inherit_heads(student: RCNN, teacher: RCNN, images: Iterable[Tensor]) -> None:
    """Prune the teacher's heads to the student's widths, by interpolative decomposition (Chee et al., 2022).

    Each layer keeps the channels that best predict the others on `images`. The next layer absorbs that prediction.
    """
    grams: dict[nn.Module, Tensor] = {}
    hidden_layers = [layer for head in HEADS for layer in _layers(teacher, head)[0]]
    hooks = [layer.register_forward_hook(partial(_add_to_gram, grams)) for layer in hidden_layers]
    for image in images:
        teacher([image])
    for hook in hooks:
        hook.remove()

    for head in HEADS:
        (hidden, outputs), (new_hidden, new_outputs) = _layers(teacher, head), _layers(student, head)
        interpolation = None
        for layer, new_layer in zip(hidden, new_hidden, strict=True):
            kept, next_interpolation = best_channels(grams[layer], len(new_layer.get_parameter("bias")))
            _copy(layer, new_layer, interpolation, kept)
            interpolation = next_interpolation
        for layer, new_layer in zip(outputs, new_outputs, strict=True):
            _copy(layer, new_layer, interpolation, slice(None))


def best_channels(gram: Tensor, count: int) -> tuple[list[int], Tensor]:
    """Choose channels greedily from their Gram matrix [C, C]. Return them, and the map [C, count] from them to all."""
    gram = gram + RIDGE * gram.diag().mean() * torch.eye(len(gram))
    unexplained = gram.clone()
    kept: list[int] = []
    for _ in range(count):
        gains = unexplained.square().sum(0) / unexplained.diag()
        gains[kept] = -1
        best = int(gains.argmax())
        unexplained -= unexplained[best].outer(unexplained[best]) / unexplained[best, best]
        kept.append(best)
    return kept, torch.linalg.solve(gram[kept][:, kept], gram[kept]).T.float()


def _layers(model: RCNN, head: str) -> tuple[list[Layer], list[Layer]]:
    """Return a head's hidden layers, which each have a ReLU, and the output layers that read the last of them."""
    parts = [getattr(model.roi_heads, f"{head}_{part}") for part in ("head", "predictor")]
    layers = [layer for part in parts for layer in part.modules() if isinstance(layer, Layer)]
    num_outputs = 2 if head == "box" else 1  # scores and deltas
    return layers[:-num_outputs], layers[-num_outputs:]


def _add_to_gram(grams: dict[nn.Module, Tensor], layer: nn.Module, _: tuple, output: Tensor) -> None:
    rows = output.relu().movedim(1, -1).flatten(0, -2)  # [N, C]
    grams[layer] = grams.get(layer, 0) + (rows.T @ rows).double()


def _copy(layer: Layer, new_layer: Layer, interpolation: Tensor | None, kept: list[int] | slice) -> None:
    """Copy a layer's `kept` outputs, for inputs that were pruned with this `interpolation`."""
    input_axis, output_axis = (0, 1) if isinstance(layer, nn.ConvTranspose2d) else (1, 0)
    weight = layer.weight.movedim((output_axis, input_axis), (0, -1))[kept]
    if interpolation is not None:
        weight = weight @ interpolation
    new_layer.weight.copy_(weight.movedim((0, -1), (output_axis, input_axis)))
    new_layer.get_parameter("bias").copy_(layer.get_parameter("bias")[kept])
