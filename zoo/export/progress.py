"""Show an export's current stage on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..errors import installed
from ..text import printable


@contextmanager
def export_progress(file_name: str) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows a stage on stderr, with the elapsed time. The line is erased at the end.

    Nothing is shown in a pipe or a log, inside another rich display, or without rich, which torch.hub does not install.
    """
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    is_nested = hasattr(sys.stderr, "rich_proxied_file")  # a live display of rich replaces stderr with a proxy
    if not is_terminal or is_nested or not installed("rich"):
        yield lambda stage: None
        return

    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    progress = Progress(
        SpinnerColumn("line"),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
        console=Console(file=sys.stderr),  # this very stream, since the edge formats' converters run with another
        transient=True,
        redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),  # what is printed to a pipe must stay in it
    )
    title = f"Exporting {printable(file_name)}"
    task = progress.add_task(title, total=None)
    with progress:
        yield lambda stage: progress.update(task, description=f"{title}: {stage}", refresh=True)
