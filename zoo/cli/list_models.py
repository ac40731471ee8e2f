"""`rcnn-zoo list`."""

from ..errors import ZooError


def list_(pattern: str = "*", /) -> None:
    """List the catalogue's models.

    Parameters
    ----------
    pattern
        A part of a name, or a pattern such as 'mask*'.
    """
    from ..registry.listing import model_rows
    from ..tables import table

    has_wildcards = any(character in pattern for character in "*?[")
    rows = list(model_rows(pattern if has_wildcards else f"*{pattern}*"))
    if len(rows) == 1:
        raise ZooError(f"No model matches {pattern!r}.")
    print(table(rows, left=range(len(rows[0]))))
    print("\nThe bundled models were trained briefly, for the first run and for fine-tuning. Their AP is for people")
    print("in 200 pictures; the others' is torchvision's own, on COCO val2017.")
