"""Read a `--labels` file. class_names.py decides which row of the classifier each entry names."""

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
    """Read a COCO annotation file, a JSON list, YAML with `names`, or text with a name on each line."""
    try:
        if path.suffix.lower() in (".yaml", ".yml"):
            names = read_yaml(path, yaml.BaseLoader)["names"]
            return _from_mapping(names) if isinstance(names, dict) else _from_list(names)
        if path.suffix.lower() != ".json":
            return _from_list([line for line in read_lines(path) if line])
        document = read_json(path)
        return _from_list(document) if isinstance(document, list) else _from_coco(document)
    except ZooError:
        raise
    except KeyError as error:
        raise ZooError(f"{path}: it has no {error}.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ZooError(f"{path}: not a list of class names, nor COCO annotations: {first_line(error)}.") from None


def _from_list(names: Any) -> LabelFile:
    is_text = isinstance(names, list) and all(isinstance(name, str) for name in names)
    if not is_text or any("\0" in name for name in names):
        raise ValueError("each name must be text")
    if not all(name.strip() for name in names):
        raise ValueError("a name is empty. Write N/A for an unused row")
    return LabelFile(names)


def _from_mapping(names: dict[str, Any]) -> LabelFile:
    """Read YAML's `names` in the form {id: name}."""
    file = _from_list([names[key] for key in sorted(names, key=int)])
    ids = sorted(map(int, names))
    if ids == list(range(len(ids))):  # YOLO's way to write a list
        return file
    return file._replace(ids=ids)


def _from_coco(document: dict[str, Any]) -> LabelFile:
    categories = document["categories"]
    ids = [int(category["id"]) for category in categories]
    if len(set(ids)) < len(ids):
        raise ValueError("two categories have the same id")

    with_keypoints: Any = next((category for category in categories if category.get("keypoints")), {})
    keypoint_names = tuple(map(str, with_keypoints.get("keypoints", ())))
    limbs = with_keypoints.get("skeleton") or ()
    skeleton = tuple((int(first) - 1, int(second) - 1) for first, second in limbs)  # COCO counts from 1
    if any(min(limb) < 0 or max(limb) >= len(keypoint_names) for limb in skeleton):
        skeleton = ()

    names = [str(category["name"]) for category in categories]
    annotations = document.get("annotations") or ()
    has_objects_of_id_0 = any(annotation.get("category_id") in (0, "0") for annotation in annotations)
    return LabelFile(names, ids, has_objects_of_id_0, keypoint_names, skeleton)
