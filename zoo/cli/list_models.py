"""`rcnn-zoo list`."""

from typing import Literal

from ..errors import ZooError
from .options import listed

FOOTNOTE = "All run without torch. Official weights are downloaded on first use, and bundled ones need no network."


def list_(
    pattern: str = "*",
    /,
    *,
    task: Literal["box", "mask", "keypoint"] | None = None,
    finds: list[str] | None = None,
    source: Literal["bundled", "torchvision", "detectron2", "mmdetection"] | None = None,
    sort: Literal["box", "mask", "keypoint", "time", "name"] | None = None,
) -> None:
    """List the catalogue's models: a few to start with, and then all of them, best first.

    Parameters
    ----------
    pattern
        A part of a name, or a pattern such as 'mask*'.
    task
        Only the models that give masks, keypoints, or boxes alone.
    finds
        Only the models that know all these classes, such as car,dog. Repeat it, or use commas.
    source
        Only this project's weights.
    sort
        What to sort by. By default it is the AP of the task.
    """
    from ..registry.listing import COSTS_NOTE, RECOMMENDED_TITLE, chosen_models, model_tables, recommended_table
    from ..tables import table

    has_wildcards = any(character in pattern for character in "*?[")
    pattern_in_full = pattern if has_wildcards else f"*{pattern}*"
    names = chosen_models(pattern_in_full, task, listed(finds or []), source, sort or task or "box")
    if not names:
        raise ZooError(f"No model matches {pattern!r}{' and these filters' if task or finds or source else ''}.")
    picks = recommended_table(names)
    tables = {RECOMMENDED_TITLE: picks} if picks[1:] and pattern == "*" and not (source or sort) else {}
    for title, rows in (tables | model_tables(names)).items():
        print(title, table(rows, left=range(len(rows[0]))), sep="\n", end="\n\n")
    print(COSTS_NOTE, FOOTNOTE, sep="\n")
