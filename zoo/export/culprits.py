"""Finding the module that an exporter failed in."""

from collections.abc import Iterator
from traceback import walk_tb
from typing import Any

from torch import fx, nn

from ..nn.rcnn import RCNN
from ..registry.own_modules import PLACES


def culprit_of(error: BaseException, model: RCNN) -> str:
    """Names the module that was being captured, as one sentence. It is empty if nothing shows which."""
    classes = {key: type(module) for key, module in model.named_modules()}
    for each in _errors_behind(error):
        # The innermost frame that knows a module: by running or compiling it, or by translating one of its nodes.
        for frame, _ in reversed(list(walk_tb(each.__traceback__))):
            for kind in _classes_in(frame.f_locals):
                keys = [key for key in classes if kind in (classes[key], _full_name(classes[key]))]
                if keys and not classes[keys[0]].__module__.startswith(("torch.", RCNN.__module__.partition(".")[0])):
                    return f"It fails in {keys[0]}, a {classes[keys[0]].__name__}. "
    places = [PLACES[name] for name in model._card.spec.own_modules]
    return f"Your own modules are {' and '.join(places)}. " if places else ""


def _errors_behind(error: BaseException | None) -> list[BaseException]:
    """Gives an error's causes, the first one first."""
    return [*_errors_behind(error.__cause__ or error.__context__), error] if error else []


def _classes_in(variables: Any) -> Iterator[Any]:
    for name in ("self", "nn_module"):
        if isinstance(variables.get(name), nn.Module):
            yield type(variables[name])
    if isinstance(node := variables.get("node"), fx.Node):
        yield from (kind for _, kind in reversed((node.meta.get("nn_module_stack") or {}).values()))


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
