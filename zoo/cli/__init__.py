"""The `rcnn-zoo` command. Each subcommand imports what it needs when it runs, so that --help starts fast."""

import io
import sys
import warnings
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsPanel, Group, Parameter

from ..errors import ZooError, without_url_paths
from ..text import printable
from ..version import __version__
from .bench import bench
from .check import check
from .convert import convert
from .download import download
from .evaluate import eval_
from .export import export
from .info import info
from .list_models import list_
from .predict import predict
from .publish import publish
from .serve import serve
from .train import train
from .tune import tune
from .validate import validate

INTERRUPTED = 130  # the shell's exit status for Ctrl-C


def _default_in_help(default: object) -> str | None:
    """Return the default to show in --help, or None for a flag or an option without one."""
    return None if default is None or isinstance(default, bool) else str(default)


app = App(
    name="rcnn-zoo",
    help="Run, train and export Faster, Mask and Keypoint R-CNN. To choose a model, start with `rcnn-zoo list`.",
    help_format="plaintext",
    version=__version__,
    default_parameter=Parameter(negative=(), show_default=_default_in_help),
    group_parameters=Group.create_default_parameters("Options"),
    result_action="return_value",
    error_formatter=lambda error: CycloptsPanel(without_url_paths(str(error), given=str(error))),
)
COMMANDS: list[Callable] = [
    list_,
    info,
    download,
    predict,
    serve,
    convert,
    export,
    validate,
    check,
    train,
    eval_,
    tune,
    bench,
    publish,
]
for position, command in enumerate(COMMANDS):
    app.command(command, sort_key=position)


def _print_warning(message: object, *_: object, **__: object) -> None:
    print(f"note: {printable(message)}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Warnings are printed as notes, and user errors as one line without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label's letters may be missing from the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    given = " ".join(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # Pillow's, at half of our own limit
            app(arguments)
    except ZooError as error:
        sys.exit(f"error: {printable(without_url_paths(str(error), given))}")
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else error
        sys.exit(f"error: {printable(without_url_paths(str(cause), given))}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
