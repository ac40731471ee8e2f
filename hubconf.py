"""torch.hub's entry points: `custom`, and each model of the catalogue. Any other name is private, or hub lists it."""

import importlib
import importlib.machinery
import importlib.util
import pathlib
import sys
import typing
import zlib

dependencies = ["torch", "torchvision", "yaml", "safetensors"]

_ROOT = pathlib.Path(__file__).resolve().parent
_USAGE = """

Args:
    weights: "default", a tag, a file, "hf://owner/repo", or None for random weights.
    pretrained: True for the default weights, or False for random ones. Give either this or `weights`.
    variant: "eager" (the default), "torchscript" or "onnx". The last needs onnx and onnxruntime.
    allow_untrained: Whether the model may predict with layers that were reset and not trained since.
    **overrides: Settings of the model, as for `zoo.create_model`. They include torchvision's keywords, such as
        `min_size` and `box_score_thresh`. `num_classes` counts the background, and a new number gives new
        predictors on the trained weights.

Returns:
    For "eager", a module in eval mode that is called as torchvision's detection models are. For "torchscript", a
    scripted module that accepts uint8 [batch, height, width, 3]. For "onnx", a `zoo.Predictor`, which accepts paths,
    Pillow images and arrays.

Raises:
    ZooError: If an argument is invalid, the weights cannot be fetched, a package is missing, or torch is too old.

Example:
    ```python
    import torch

    model = torch.hub.load(".", "{name}", source="local")  # in a clone of the repository
    detections = model([torch.rand(3, 480, 640)])[0]
    ```
"""


def _sources(package: pathlib.Path) -> list[bytes]:
    """Read the code and the catalogue, which is inside the package in a wheel and beside it in a checkout."""
    data_folder = package if (package / "models").is_dir() else package.parent
    code = [path for path in package.rglob("*.py") if package / "weights" not in path.parents]
    paths = [*code, *data_folder.glob("models/*.yaml"), *data_folder.glob("weights/**/*.yaml")]
    return sorted(path.name.encode() + path.read_bytes() for path in paths)


def _import_package() -> str:
    """Import this checkout and return its name: `zoo` if that is free or is the same code, else a private one."""
    other_paths = [entry for entry in sys.path if pathlib.Path(entry).resolve() != _ROOT]
    if "zoo" in sys.modules:
        is_taken = True
        origin = getattr(sys.modules["zoo"], "__file__", None)
    else:
        other_spec = importlib.machinery.PathFinder.find_spec("zoo", other_paths)
        is_taken = other_spec is not None
        origin = other_spec.origin if other_spec else None
    is_same_code = False
    if origin and origin.endswith("__init__.py"):
        is_same_code = _sources(pathlib.Path(origin).parent) == _sources(_ROOT / "zoo")
    name = "zoo" if is_same_code or not is_taken else f"_rcnn_zoo_{zlib.crc32(bytes(_ROOT)):x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, _ROOT / "zoo" / "__init__.py")
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return name


def _implementation() -> typing.Any:
    """Import the module `torch_hub`, after checking the version of torch."""
    errors = importlib.import_module(".errors", _ZOO)
    errors.require_torch("rcnn-zoo", errors.TORCH_TO_RUN)
    return importlib.import_module(".torch_hub", _ZOO)


def custom(path: str | pathlib.Path, **arguments: typing.Any) -> typing.Any:
    """Load a model of your own. No code in a file is run: TorchScript and .pt2 files are refused.

    Args:
        path: The folder of a run or of a published model, a checkpoint, or "hf://owner/repo", which needs
            huggingface_hub.
        **arguments: `variant` is "eager" (the default), "torchscript" or "onnx". The last needs onnx and onnxruntime.
            The others are those of `zoo.load_model`, such as `box_score_thresh` and `config`.

    Returns:
        For "eager", a module in eval mode that is called as torchvision's detection models are. For "torchscript", a
        scripted module that accepts uint8 [batch, height, width, 3]. For "onnx", a `zoo.Predictor`.

    Raises:
        ZooError: If `path` holds no model, an argument is invalid, a package is missing, or torch is too old.

    Example:
        ```python
        import torch

        model = torch.hub.load(".", "custom", "runs/mine", source="local")  # in a clone of the repository
        detections = model([torch.rand(3, 480, 640)])[0]
        ```
    """
    return _implementation().load_custom(path, **arguments)


def _entry_point(name: str) -> typing.Callable[..., typing.Any]:
    def load(**arguments: typing.Any) -> typing.Any:
        return _implementation().load_named(name, **arguments)

    load.__name__ = load.__qualname__ = name
    load.__doc__ = _about(name) + _USAGE.format(name=name)
    return load


def _about(name: str) -> str:
    # hub checks `dependencies` only after running this file, so a missing one must not fail here.
    if not all(map(importlib.util.find_spec, ("yaml", "numpy", "PIL"))):
        return name
    return importlib.import_module(".registry.listing", _ZOO).about(name)


_ZOO = _import_package()
_MODEL_FILES = sorted((_ROOT / "models").glob("*.yaml"))
globals().update({path.stem: _entry_point(path.stem) for path in _MODEL_FILES})
