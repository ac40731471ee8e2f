"""Code that no package has: the projects' newer sources, and those of the repositories that first held a backbone.

The folder `PEER_SOURCES` holds clones, which are imported as they are.
"""

import importlib.util
import os
import sys
import types
from pathlib import Path
from unittest.mock import MagicMock

SOURCES = Path(os.environ.get("PEER_SOURCES", ""))


def module_from(path, package, stand_ins=()):
    """Imports one file of a clone, without its package's `__init__`. `stand_ins` are modules that it does not need."""
    sys.modules.update({name: MagicMock() for name in stand_ins})
    if package not in sys.modules:
        sys.modules[package] = types.ModuleType(package)
        sys.modules[package].__path__ = [str((SOURCES / path).parent)]
    return importlib.import_module(f"{package}.{Path(path).stem}")


def _prefer_detectron2s_clone():
    """Its Python runs over the installed package's compiled operators."""
    import torch  # noqa: F401 (they link to it)

    installed = Path(importlib.util.find_spec("detectron2").origin).parent
    spec = importlib.util.spec_from_file_location("detectron2._C", next(installed.glob("_C.*.so")))
    sys.modules["detectron2._C"] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(SOURCES / "detectron2"))
    from detectron2.model_zoo import model_zoo

    def config_file(name):
        return str(SOURCES / "detectron2" / (name if name.startswith("projects/") else f"configs/{name}"))

    model_zoo.get_config_file = sys.modules["detectron2.model_zoo"].get_config_file = config_file


if "PEER_SOURCES" in os.environ and importlib.util.find_spec("detectron2"):
    _prefer_detectron2s_clone()
