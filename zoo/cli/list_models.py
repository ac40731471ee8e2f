"""`rcnn-zoo list`."""

import textwrap
from typing import Annotated, Literal

from cyclopts import Parameter

from ..errors import ZooError
from .options import split_commas

SCREEN_WIDTH = 100
OFFLINE_TITLE = "These work offline and detect only people. AP is for 200 COCO images. `list nano` shows faster ones."
DOWNLOADED_TITLE = "These download their weights on first use. Compare AP within a task. Time is relative, on a CPU."
CLASSES_NOTE = "Boxes and masks are for COCO's 80 classes, keypoints for people, and rare classes for LVIS's 1,203."
OTHER_PURPOSES = "also for documents, trees, bodies and aerial images"
FOOTNOTE = "All run without torch. Bundled weights work offline, and the others are downloaded on first use."

Source = Literal[
    "bundled", "torchvision", "detectron2", "mmdetection", "mmrotate", "layoutparser", "detectree2", "geoai", "restor"
]


def list_(
    pattern: str | None = None,
    /,
    *,
    show_all: Annotated[bool, Parameter(name="--all")] = False,
    task: Literal["box", "mask", "keypoint", "rotated", "densepose"] | None = None,
    finds: list[str] | None = None,
    source: Source | None = None,
    sort: Literal["box", "mask", "keypoint", "rotated", "time", "name"] | None = None,
) -> None:
    """List the recommended models, or search the whole catalogue.

    Parameters
    ----------
    pattern
        List the models whose name contains this text, or matches a pattern such as 'mask*'.
    show_all
        List every model. A pattern or any other option also searches all of them.
    task
        Only the models that predict masks, keypoints, rotated boxes, DensePose's charts, or upright boxes alone.
    finds
        Only the models that detect all these classes, such as car,dog. Repeat it, or use commas.
    source
        Only the models whose weights come from here. Bundled weights work offline.
    sort
        Sort by an AP, by time or by name. By default it is the AP of --task, or else box AP.
    """
    from ..registry.listing import COSTS_NOTE, RECOMMENDED_TITLE, chosen_models, model_tables, recommended_table

    has_filters = bool(task or finds or source)
    if not (show_all or has_filters or sort) and pattern is None:
        _print_overview()
        return

    if pattern is None:
        pattern = "*"
    has_wildcards = any(character in pattern for character in "*?[")
    full_pattern = pattern if has_wildcards else f"*{pattern}*"
    classes = split_commas(finds or [])
    names = chosen_models(full_pattern, task, classes, source, sort or task or "box")
    if not names:
        criteria = [] if pattern == "*" else [repr(pattern)]
        if has_filters:
            criteria.append("these filters")
        raise ZooError(f"No model matches {' and '.join(criteria)}. `rcnn-zoo list --all` lists every model.")

    recommended = recommended_table(names)
    has_recommended = len(recommended) > 1  # the first row is the header
    if has_recommended and pattern == "*" and not (source or sort):
        _print_table(RECOMMENDED_TITLE, recommended, without=("Finds",))
    for title, rows in model_tables(names).items():
        _print_table(title, rows)
    print(textwrap.fill(COSTS_NOTE, SCREEN_WIDTH), FOOTNOTE, sep="\n")


def _print_overview() -> None:
    """Print the lite and the recommended models, within one screen of 24 lines and 100 columns."""
    from ..registry.listing import chosen_models, model_tables, recommended_table

    every_name = chosen_models("*", task=None, finds=[], source=None, sort="name")
    bundled = chosen_models("*", task=None, finds=[], source="bundled", sort="time")
    (lite_rows,) = model_tables([name for name in bundled if name.endswith("_lite")]).values()
    downloaded_rows = recommended_table(set(every_name) - set(bundled))
    _print_table(OFFLINE_TITLE, lite_rows, without=("Download", "Weights"))
    _print_table(DOWNLOADED_TITLE, downloaded_rows, without=("Finds",))
    print(CLASSES_NOTE)
    print(f"`rcnn-zoo list --all` lists all {len(every_name)} models, {OTHER_PURPOSES}.")


def _print_table(title: str, rows: list[list[str]], without: tuple[str, ...] = ()) -> None:
    """Print a title and a table, leaving out the columns whose headers are in `without`."""
    from ..tables import table

    columns = [index for index, header in enumerate(rows[0]) if header not in without]
    narrowed = [[row[index] for index in columns] for row in rows]
    print(title, table(narrowed, left=range(len(columns))), sep="\n", end="\n\n")
