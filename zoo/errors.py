"""The one error that users are meant to read, and helpers that word it."""

import difflib
import importlib.util
from collections.abc import Iterable

TORCH_TO_RUN = (2, 7)  # the first that can tell whether a model is being exported
TORCH_TO_EXPORT = (2, 14)  # and to train, which ends in an export


class ZooError(ValueError):
    """Bad input or a missing part. The message names the cause, and the command line shows nothing else."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> ZooError:
    """Gives an error for a name that is not among `choices`, offering the nearest ones."""
    choices = list(choices)
    if near := difflib.get_close_matches(str(name), choices, n=3, cutoff=0.5):
        return ZooError(f"Unknown {kind} {name!r}. Did you mean {' or '.join(near)}?")
    return ZooError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices)}.")


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def require(purpose: str, extra: str, *modules: str) -> None:
    """Names the missing packages, and the extra that brings them, before an import would fail."""
    if missing := [module for module in modules if not installed(module)]:
        target = f"rcnn-zoo[{extra}]" if extra else "rcnn-zoo"
        raise ZooError(f"{purpose} needs {', '.join(missing)}: install '{target}'.")


def require_torch(purpose: str, oldest: tuple[int, int]) -> None:
    """Comes before the imports that an older torch would fail on. torch.hub installs nothing, so pip cannot."""
    require(purpose, "torch", "torch", "torchvision")
    version = str(importlib.import_module("torch").__version__)
    if tuple(int(part) for part in version.split(".")[:2]) < oldest:
        raise ZooError(f"{purpose} needs torch {oldest[0]}.{oldest[1]} or later, and this is torch {version}.")


def first_line(error: BaseException) -> str:
    """Gives the gist of a library's error, for use inside one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]
