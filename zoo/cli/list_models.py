"""`rcnn-zoo list`."""

from typing import Literal

from ..errors import ZooError

FOOTNOTE = "All run without torch. Official weights are downloaded on first use, and bundled ones need no network."


def list_(
    pattern: str = "*",
    /,
    *,
    task: Literal["box", "mask", "keypoint"] | None = None,
    finds: str | None = None,
    source: Literal["bundled", "torchvision", "detectron2", "mmdetection"] | None = None,
    sort: Literal["box", "mask", "keypoint", "name"] | None = None,
) -> None:
    """List the catalogue's models: a few to start with, and then all of them, best first.

    Parameters
    ----------
    pattern
        A part of a name, or a pattern such as 'mask*'.
    task
        Only the models that give masks, keypoints, or boxes alone.
    finds
        Only the models that know this class, such as car.
    source
        Only this project's weights.
    sort
        The AP to sort by. By default it is that of the task.
    """
    from ..registry.listing import RECOMMENDED_TITLE, chosen_models, model_tables, recommended_table
    from ..tables import table

    has_wildcards = any(character in pattern for character in "*?[")
    names = chosen_models(pattern if has_wildcards else f"*{pattern}*", task, finds, source, sort or task or "box")
    if not names:
        raise ZooError(f"No model matches {pattern!r}{' and these filters' if task or finds or source else ''}.")
    is_whole = pattern == "*" and not (task or finds or source or sort)
    tables = {RECOMMENDED_TITLE: recommended_table()} if is_whole else {}
    for title, rows in (tables | model_tables(names)).items():
        print(title, table(rows, left=range(len(rows[0]))), sep="\n", end="\n\n")
    print(FOOTNOTE)
