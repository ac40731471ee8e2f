"""torch.hub's entry points: one for each model of the catalogue. Every other name here is private, or hub lists it."""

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

Arguments:
  weights      "default", a tag, a file, "hf://owner/repo", or None for random weights
  pretrained   True or False, for the default weights or None
  variant      "eager": called as torchvision's models are, and in eval mode
               "torchscript": a scripted module that takes uint8 [batch, height, width, 3]
               "onnx": a Predictor, which takes paths, Pillow images and arrays; needs onnx and onnxruntime
  num_classes  with the background; a new number gives new predictors on the trained weights
  and torchvision's other keywords, such as min_size and box_score_thresh
"""


def _sources(package: pathlib.Path) -> list[bytes]:
    """The code, and the catalogue that a wheel holds inside the package and a checkout beside it."""
    data = package if (package / "models").is_dir() else package.parent
    code = [path for path in package.rglob("*.py") if package / "weights" not in path.parents]
    paths = [*code, *data.glob("models/*.yaml"), *data.glob("weights/**/*.yaml")]
    return sorted(path.name.encode() + path.read_bytes() for path in paths)


def _import_package() -> str:
    """Imports this checkout: as `zoo` if that name is free or stands for the same code, else under a private name."""
    elsewhere = [entry for entry in sys.path if pathlib.Path(entry).resolve() != _ROOT]
    if "zoo" in sys.modules:
        taken = True
        origin = getattr(sys.modules["zoo"], "__file__", None)
    else:
        other = importlib.machinery.PathFinder.find_spec("zoo", elsewhere)
        taken = other is not None
        origin = other.origin if other else None
    same = False
    if origin and origin.endswith("__init__.py"):
        same = _sources(pathlib.Path(origin).parent) == _sources(_ROOT / "zoo")
    name = "zoo" if same or not taken else f"_rcnn_zoo_{zlib.crc32(bytes(_ROOT)):x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, _ROOT / "zoo" / "__init__.py")
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return name


def _entry_point(name: str) -> typing.Callable[..., typing.Any]:
    def load(**arguments: typing.Any) -> typing.Any:
        errors = importlib.import_module(".errors", _ZOO)
        errors.require_torch("rcnn-zoo", errors.TORCH_TO_RUN)
        return importlib.import_module(".torch_hub", _ZOO).load_variant(name, **arguments)

    load.__name__ = load.__qualname__ = name
    load.__doc__ = f"{_about(name)}{_USAGE}"
    return load


def _about(name: str) -> str:
    # hub checks `dependencies` only after running this file, so a missing one must not fail here.
    if not all(map(importlib.util.find_spec, ("yaml", "numpy", "PIL"))):
        return name
    return importlib.import_module(".registry.listing", _ZOO).about(name)


_ZOO = _import_package()
globals().update({path.stem: _entry_point(path.stem) for path in sorted((_ROOT / "models").glob("*.yaml"))})
