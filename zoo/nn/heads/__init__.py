"""The per-box heads. To add one, write its file here and list it in `HEADS` in zoo/registry/settings.py."""

import importlib

from .base import Head


def head_class(name: str) -> type[Head]:
    """Gives `MaskHead` from mask.py for "mask", and so on."""
    module = importlib.import_module(f".{name}", __name__)
    return getattr(module, f"{name.capitalize()}Head")
