"""Find the module in which an exporter failed."""

from collections.abc import Iterator
from traceback import walk_tb
from typing import Any

from torch import fx, nn

from ..nn.rcnn import RCNN
from ..registry.own_modules import PLACES


def culprit_of(error: BaseException, model: RCNN) -> str:
    """Return a sentence that names the third-party module that was being captured, or "" if none is known."""
    classes = {key: type(module) for key, module in model.named_modules()}
    our_package = RCNN.__module__.partition(".")[0]
    for suspect in _classes_in_tracebacks(error):
        keys = [key for key, cls in classes.items() if suspect in (cls, _full_name(cls))]
        if not keys:
            continue
        culprit = classes[keys[0]]
        if not culprit.__module__.startswith(("torch.", our_package)):
            return f"It fails in {keys[0]}, a {culprit.__name__}. "
    places = [PLACES[name] for name in model._metadata.spec.own_modules]
    if not places:
        return ""
    subject = "Your own module is" if len(places) == 1 else "Your own modules are"
    return f"{subject} {' and '.join(places)}. "


def _classes_in_tracebacks(error: BaseException) -> Iterator[Any]:
    """Yield the module classes that an error's frames refer to, from the root cause's innermost frame outwards."""
    for cause in _error_chain(error):
        frames = [frame for frame, _ in walk_tb(cause.__traceback__)]
        for frame in reversed(frames):
            yield from _classes_in_frame(frame.f_locals)


def _error_chain(error: BaseException | None) -> list[BaseException]:
    """Return an error and its causes, the root cause first."""
    if not error:
        return []
    return [*_error_chain(error.__cause__ or error.__context__), error]


def _classes_in_frame(variables: Any) -> Iterator[Any]:
    """Yield the class, or its full name, of each module that a frame runs, compiles or translates a node of."""
    for name in ("self", "nn_module"):
        if isinstance(variables.get(name), nn.Module):
            yield type(variables[name])
    node = variables.get("node")
    if isinstance(node, fx.Node):
        module_stack = node.meta.get("nn_module_stack") or {}
        for _, cls in reversed(module_stack.values()):
            yield cls


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
