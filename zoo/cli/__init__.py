"""The `rcnn-zoo` command. Each subcommand imports what it needs when it runs, so that help is quick."""

import io
import sys
import warnings
from collections.abc import Callable, Sequence

from cyclopts import App, Parameter

from ..errors import ZooError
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
from .train import train
from .tune import tune
from .validate import validate

app = App(
    name="rcnn-zoo",
    help="Faster, Mask and Keypoint R-CNN. MODEL is a name, a checkpoint, an exported file or hf://owner/repo.",
    help_format="plaintext",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
COMMANDS: list[Callable] = [
    list_,
    info,
    download,
    predict,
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
for place, command in enumerate(COMMANDS):
    app.command(command, sort_key=place)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label's letters may be missing from the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"note: {printable(message)}", file=sys.stderr)
            warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # Pillow's, at half of our own limit
            app(arguments)
    except ZooError as error:
        sys.exit(f"error: {printable(error)}")
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else error
        sys.exit(f"error: {printable(cause)}")
    except KeyboardInterrupt:
        sys.exit(130)
