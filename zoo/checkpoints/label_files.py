"""Reading the file of `--labels`. class_names.py decides which of a model's rows each entry names."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import ZooError, first_line
from ..registry.yaml_files import read_yaml_as_text

MAX_BYTES = 1_000_000_000  # COCO's own largest file has half of that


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
        if path.stat().st_size > MAX_BYTES:
            raise ZooError(f"{path}: over the limit of {MAX_BYTES // 10**9} GB for a file of labels.")
        if path.suffix.lower() in (".yaml", ".yml"):
            names = read_yaml_as_text(path)["names"]
            return _of_mapping(names) if isinstance(names, dict) else _of_list(names)
        if path.suffix.lower() != ".json":
            lines = path.read_text("utf-8-sig").splitlines()
            return _of_list([line.strip() for line in lines if line.strip()])
        document = json.loads(path.read_bytes())
        return _of_list(document) if isinstance(document, list) else _of_coco(document)
    except ZooError:
        raise
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ZooError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except KeyError as error:
        raise ZooError(f"{path}: it has no {error}.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ZooError(f"{path}: not a list of class names, nor COCO annotations: {first_line(error)}.") from None


def _of_list(names: Any) -> LabelFile:
    if not isinstance(names, list) or not all(isinstance(name, str) and "\0" not in name for name in names):
        raise ValueError("each name must be text")
    return LabelFile(names)


def _of_mapping(names: dict[str, Any]) -> LabelFile:
    """Keys that count from 0 are YOLO's way to write a list."""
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
