"""The public interface of the package that is imported, as plain data."""

import inspect
from operator import attrgetter

import zoo
from zoo.cli import app

MODEL_ATTRIBUTES = """
    transform.min_size transform.max_size transform.image_mean transform.image_std transform.size_divisible
    backbone.out_channels rpn.nms_thresh rpn.score_thresh rpn._pre_nms_top_n rpn._post_nms_top_n
    roi_heads.score_thresh roi_heads.nms_thresh roi_heads.detections_per_img label_names
"""


def parameters(function):
    """Each as name, kind and default, in order."""
    every = inspect.signature(function).parameters.values()
    return [
        f"{each.name} {each.kind.name} {'required' if each.default is each.empty else repr(each.default)}"
        for each in every
    ]


def signatures():
    found = {}
    for module in (zoo, zoo.ops):
        for name in module.__all__:
            value = getattr(module, name)
            title = f"{module.__name__}.{name}"
            found[title] = [] if name == "ZooError" else parameters(value)
            for key, member in vars(value).items() if inspect.isclass(value) else ():
                if key in ("__call__", "__len__") or not key.startswith("_"):
                    found[f"{title}.{key}"] = parameters(member) if inspect.isfunction(member) else []
    return found


def flags():
    found = {}
    for name in sorted(name for name in app if not name.startswith("-")):
        arguments = app[name].assemble_argument_collection()
        found[name] = parameters(app[name].default_command)
        found[f"{name} flags"] = sorted(flag for each in arguments for flag in each.names if flag.startswith("-"))
    return found


def models(names):
    """Each model's settings, and the attributes of a lite one that torchvision's users set."""
    found = {}
    for name in names:
        found[name] = zoo.Predictor(zoo.create_model(name, None)).metadata["spec"]
    model = zoo.create_model("maskrcnn_resnet18_fpn_lite")
    found["attributes"] = {path: attrgetter(path)(model) for path in MODEL_ATTRIBUTES.split()}
    return found


def public_interface(names=None):
    return {"signatures": signatures(), "commands": flags(), "models": models(names or zoo.list_models())}
