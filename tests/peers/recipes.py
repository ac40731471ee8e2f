"""Tensors for another project's model, from a small recipe, so that no checkpoint needs to be stored.

Where a trained tensor goes is worked out from its role and shape, and not by the converter under test. A tensor that
went to the wrong place would only make a worse model: the project's own predictions are what is compared.
"""

import re
import zlib

import numpy as np

IMAGENET_STD = np.array([58.395, 57.12, 57.375], np.float32)
# Patterns in their keys and in torchvision's, for the same layers. Within a role, the layers go in the same order.
ROLES = {
    r"fpn_lateral|lateral_convs": r"fpn\.inner_blocks",
    r"fpn_output|fpn_convs": r"fpn\.layer_blocks",
    r"objectness_logits|rpn_cls": r"rpn\.head\.cls_logits",
    r"anchor_deltas|rpn_reg": r"rpn\.head\.bbox_pred",
    r"rpn_head": r"rpn\.head\.conv",
    r"cls_score|fc_cls": r"box_predictor\.cls_score",
    r"bbox_pred|fc_reg": r"box_predictor\.bbox_pred",
    r"box_head": r"roi_heads\.box_head",
    r"deconv|upsample": r"conv5_mask",
    r"mask_head.*(predictor|conv_logits)": r"mask_fcn_logits",
    r"mask_head": r"roi_heads\.mask_head",
    r"score_lowres": r"kps_score_lowres",
    r"keypoint_head": r"roi_heads\.keypoint_head",
    r"shortcut|downsample": r"downsample",
    r"backbone": r"backbone\.body(?!.*downsample)",
}
UNSTORED = ("num_batches_tracked", "relative_position_index")


def trained_recipe(shapes, trained, is_bgr, std):
    """For each of their keys, its shape and the key of the trained tensor that it is made from."""
    tensors = {}
    uses = {}
    for key in sorted((key for key in shapes if not key.endswith(UNSTORED)), key=_order):
        role = next(role for role in ROLES if re.search(role, key))
        kind = _kind(key, shapes[key])
        sources = [
            each for each in trained if re.search(ROLES[role], each) and _kind(each, trained[each].shape) == kind
        ]
        round_, place = divmod(uses.get((role, kind), 0), len(sources))  # a cascade has a role several times
        uses[role, kind] = uses.get((role, kind), 0) + 1
        tensors[key] = {"shape": shapes[key], "source": sorted(sources, key=_order)[place], "stage": round_}
    return {"tensors": tensors, "is_bgr": is_bgr, "std": std}


def _kind(key, shape):
    return key.rpartition(".")[2], len(shape)


def _order(key):
    """By the numbers in it, with the stem first."""
    return bool(re.search(r"layer\d|res\d", key)), [int(number) for number in re.findall(r"\d+", key)]


def random_recipe(shapes):
    """`condition` then adds a `factor` to each layer, and a `bias` to each predictor."""
    return {"tensors": {key: {"shape": shape} for key, shape in shapes.items() if not key.endswith(UNSTORED)}}


def tensors_of(recipe, trained):
    tensors = {}
    for key, entry in recipe["tensors"].items():
        noise = np.random.RandomState(zlib.crc32(key.encode()))  # whose numbers are the same in every NumPy
        if "source" in entry:
            values = _from_trained(trained[entry["source"]].astype(np.float32), entry, recipe, noise)
        else:
            values = np.array(entry["bias"]) if "bias" in entry else _random(key, entry, noise)
        tensors[key] = np.ascontiguousarray(values.reshape(entry["shape"]), np.float32)
    return tensors


def _random(key, entry, noise):
    shape = entry["shape"]
    values = noise.randint(-1000, 1001, shape, np.int16).astype(np.float32) / 1000
    if len(shape) == 1:
        return 1 + 0.3 * values if key.endswith(("weight", "running_var", "gamma")) else 0.1 * values
    return values * np.float32(entry.get("factor", 1))


def _from_trained(values, entry, recipe, noise):
    source, rows = entry["source"], entry["shape"][0]
    if source == "backbone.body.conv1.weight":
        values = values / IMAGENET_STD[:, None, None]
        values = (values[:, ::-1] if recipe["is_bgr"] else values) * np.float32(recipe["std"])[:, None, None]
    elif "rpn.head" in source and rows != len(values):
        values = _varied(values, rows, noise)
    elif "cls_score" in source:
        values = np.concatenate([_varied(values[1:], rows - 1, noise), values[:1]])
    elif "box_predictor.bbox_pred" in source:
        values = _varied(values[4:], rows, noise)
    elif "mask_fcn_logits" in source:
        values = _varied(values[1:], rows, noise)
    if entry["stage"]:  # so that no two stages are the same
        values = values * (1 + 0.2 * noise.standard_normal(values.shape))
    return values


def _varied(values, rows, noise):
    """As many rows as are needed. Those beyond the trained ones are noisy copies."""
    more = np.resize(values, (max(0, rows - len(values)), *values.shape[1:]))
    return np.concatenate([values[:rows], more * (1 + 0.5 * noise.standard_normal(more.shape))])


def condition(model, recipe, predict, in_place=False):
    """Scales each layer of a model with random tensors on an image, so that it gives varied detections.

    `in_place` changes each layer at once, so that an RPN's later levels give sound proposals for scaling the box head.
    """
    import torch

    spreads = {"cls_score|fc_cls": 1.5, "bbox_pred|fc_reg|anchor_deltas|rpn_reg": 0.3, "mask.*(predictor|logits)$": 3.0}
    hooks = {}

    def normalise(key):
        def hook(layer, inputs, output):
            if getattr(layer, "norm", None) or getattr(layer, "activation", None):  # detectron2 has them inside
                return hook_inside(layer, inputs[0])
            spread = next((spread for pattern, spread in spreads.items() if re.search(pattern, key)), None)
            centre = 0
            if spread:
                centre = output.mean([axis for axis in range(output.ndim) if axis != 1], keepdim=True)
            factor = float(f"{(spread or 1) / float((output - centre).std()):.3g}")
            recipe["tensors"][f"{key}.weight"]["factor"] = factor
            bias = 0 if layer.bias is None else layer.bias
            if layer.bias is not None and not isinstance(layer, torch.nn.Linear):
                bias = bias[:, None, None]
            output = (output - bias) * factor
            if spread:
                bias = (-(centre - bias) * factor * 100).round() / 100
                recipe["tensors"][f"{key}.bias"]["bias"] = [round(value, 2) for value in bias.flatten().tolist()]
            if in_place:
                layer.weight.data *= factor
                if spread:
                    layer.bias.data = bias.flatten()
            hooks.pop(key).remove()
            return output + bias

        def hook_inside(layer, x):
            plain = torch.nn.Conv2d.forward(layer, x)
            factor = recipe["tensors"][f"{key}.weight"]["factor"] = float(f"{1 / float(plain.std()):.3g}")
            layer.weight.data *= factor
            hooks.pop(key).remove()
            return layer(x)

        return hook

    for key, layer in model.named_modules():
        is_plain = isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d | torch.nn.Linear)
        if is_plain and not (key.endswith("attn.qkv") and layer.bias is None):  # DiT reads that layer's weight only
            hooks[key] = layer.register_forward_hook(normalise(key))
    for key, values in model.named_parameters():
        is_unhooked = key.endswith(".weight") and values.ndim > 1 and key.removesuffix(".weight") not in hooks
        if is_unhooked or "rel_pos_" in key:
            factor = recipe["tensors"][key]["factor"] = float(f"{(3 / values[0].numel()) ** 0.5:.3g}")
            values.data *= factor
    predict()
    assert not hooks, list(hooks)
