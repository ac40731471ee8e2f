"""Reading the file of `--labels`. class_names.py decides which of a model's rows each entry names."""

from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ..errors import ZooError, first_line
from ..text_files import read_json, read_lines, read_yaml


class LabelFile(NamedTuple):
    """The classes as the file lists them."""

    names: list[str]
    ids: list[int] | None = None  # None for a plain list
    has_objects_of_id_0: bool = False
    keypoint_names: tuple[str, ...] = ()
    skeleton: tuple[tuple[int, int], ...] = ()


def read_label_file(path: Path) -> LabelFile:
    """Reads a COCO annotation file, a JSON list, YAML with `names`, or text with a name on each line."""
    try:
        if path.suffix.lower() in (".yaml", ".yml"):
            names = read_yaml(path, yaml.BaseLoader)["names"]
            return _of_mapping(names) if isinstance(names, dict) else _of_list(names)
        if path.suffix.lower() != ".json":
            return _of_list([line for line in read_lines(path) if line])
        document = read_json(path)
        return _of_list(document) if isinstance(document, list) else _of_coco(document)
    except ZooError:
        raise
    except KeyError as error:
        raise ZooError(f"{path}: it has no {error}.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ZooError(f"{path}: not a list of class names, nor COCO annotations: {first_line(error)}.") from None


def _of_list(names: Any) -> LabelFile:
    if not isinstance(names, list) or not all(isinstance(name, str) and "\0" not in name for name in names):
        raise ValueError("each name must be text")
    if not all(name.strip() for name in names):
        raise ValueError("a name is empty. Write N/A for an unused row")
    return LabelFile(names)


def _of_mapping(names: dict[str, Any]) -> LabelFile:
    # Keys that count from 0 are YOLO's way to write a list.
    listed = _of_list([names[key] for key in sorted(names, key=int)])
    ids = sorted(map(int, names))
    return listed if ids == list(range(len(ids))) else listed._replace(ids=ids)


def _of_coco(document: dict[str, Any]) -> LabelFile:
    categories = document["categories"]
    ids = [int(category["id"]) for category in categories]
    if len(set(ids)) < len(ids):
        raise ValueError("two categories have one id")
    with_keypoints: Any = next((each for each in categories if each.get("keypoints")), {})
    keypoints = tuple(map(str, with_keypoints.get("keypoints", ())))
    limbs = [(int(first) - 1, int(second) - 1) for first, second in with_keypoints.get("skeleton") or ()]
    return LabelFile(
        [str(category["name"]) for category in categories],
        ids,
        any(each.get("category_id") in (0, "0") for each in document.get("annotations") or ()),
        keypoints,
        tuple(limbs) if all(0 <= keypoint < len(keypoints) for limb in limbs for keypoint in limb) else (),
    )
