"""The exception for user errors, and helpers that build its messages."""

import difflib
import importlib.util
import re
from collections.abc import Iterable

TORCH_TO_RUN = (2, 7)  # the first that can tell whether a model is being exported
TORCH_TO_EXPORT = (2, 14)  # and to train, which ends in an export

MAX_SUGGESTIONS = 3
MAX_LISTED_CHOICES = 20
MAX_QUOTED_CHARACTERS = 300
# As in user:password@host. A colon before a slash is a scheme's or a drive's.
PASSWORD = re.compile(r"(?<=[^\s:/\\]):(?![/\\])\S{1,200}@")
# A URL with something after its host, also as `Path` spells it. A quote or a stop at its end is the message's.
URL = re.compile(r"(?P<origin>(rtsps?|https?):[/\\]+(?P<host>[^\s/\\?]+))[/\\?]\S*[^\s'\".,:]", re.IGNORECASE)
# For each kind of name that can have too many choices for a message, where the user can see them all.
FULL_LISTS = {
    "model": "`rcnn-zoo list --all`, or zoo.list_models() in Python, lists every model.",
    "base": "`rcnn-zoo list --all` lists every model.",
    "class": "`rcnn-zoo info MODEL` lists a model's classes.",
    "setting": "`rcnn-zoo info MODEL --json` lists a model's settings.",
}


class ZooError(ValueError):
    """The error that rcnn-zoo raises for bad input or a missing dependency.

    Its message names the cause and, where there is one, the remedy. The command line prints the message without a
    traceback. It is a subclass of `ValueError`.

    Example:
        ```python
        import zoo

        try:
            zoo.Predictor("maskrcnn_resnet18_lite")
        except zoo.ZooError as error:
            print(error)  # Unknown model 'maskrcnn_resnet18_lite'. Did you mean ...
        ```
    """

    def __str__(self) -> str:
        return without_passwords(super().__str__())


def without_passwords(text: str) -> str:
    """Hide the password of any address that a message quotes, as after a slip on the command line."""
    return PASSWORD.sub(":***@", text)


def without_url_paths(text: str, given: str) -> str:
    """Hide what follows the host of each URL that a message quotes from `given`. Others, such as a download's, stay."""
    hosts = {url["host"] for url in URL.finditer(without_passwords(given))}
    return URL.sub(lambda url: f"{url['origin']}/***" if url["host"] in hosts else url[0], without_passwords(text))


def unknown(kind: str, name: object, choices: Iterable[str]) -> ZooError:
    """Return the error for a name that is not among `choices`. It suggests the nearest ones, or lists the choices."""
    choices = list(choices)
    close_matches = difflib.get_close_matches(str(name), choices, n=MAX_SUGGESTIONS, cutoff=0.5)
    if close_matches:
        advice = f"Did you mean {' or '.join(close_matches)}?"
    elif kind in FULL_LISTS and len(choices) > MAX_LISTED_CHOICES:
        advice = f"The nearest names are {', '.join(_nearest(str(name), choices))}. {FULL_LISTS[kind]}"
    else:
        advice = f"Choose from: {', '.join(choices)}."
    return ZooError(f"Unknown {kind} {name!r}. {advice}")


def _nearest(name: str, choices: list[str]) -> list[str]:
    """Return the few choices most similar to `name`, however distant. Those that contain it come first."""
    name = name.lower()

    def similarity(choice: str) -> tuple[bool, float]:
        return name in choice.lower(), difflib.SequenceMatcher(None, name, choice.lower()).ratio()

    return sorted(dict.fromkeys(choices), key=similarity, reverse=True)[:MAX_SUGGESTIONS]


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def require(purpose: str, extra: str, *modules: str) -> None:
    """Raise a `ZooError` if any of `modules` is missing, naming them and the extra that installs them."""
    missing = [module for module in modules if not installed(module)]
    if missing:
        target = f"rcnn-zoo[{extra}]" if extra else "rcnn-zoo"
        raise ZooError(f"{purpose} needs {', '.join(missing)}: install '{target}'.")


def require_torch(purpose: str, oldest: tuple[int, int]) -> None:
    """Raise a `ZooError` if torch is missing or older than `oldest`.

    Call it before any import that an older torch would fail on. pip cannot enforce the version for torch.hub, which
    installs nothing.
    """
    require(purpose, "torch", "torch", "torchvision")
    version = str(importlib.import_module("torch").__version__)
    major, minor = version.split(".")[:2]
    if (int(major), int(minor)) < oldest:
        raise ZooError(f"{purpose} needs torch {oldest[0]}.{oldest[1]} or later, and this is torch {version}.")


def first_line(error: BaseException) -> str:
    """Return the first line of a library's error, or else its type's name, for quoting in a `ZooError`."""
    lines = str(error).strip().splitlines()
    summary = lines[0] if lines else type(error).__name__
    return summary[:MAX_QUOTED_CHARACTERS]
