"""The file of `--labels`, which names a checkpoint's classes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import ZooError, first_line
from ..registry.labels import BACKGROUND, Labels
from ..registry.yaml_files import read_yaml_as_text

MOST_BYTES = 1_000_000_000  # COCO's own largest file has half of that


def read_label_file(path: Path, keep_order: bool, only: Sequence[str]) -> Labels:
    """A COCO annotation file, a JSON list, YAML with `names`, or text with a name on each line.

    detectron2 numbers COCO's categories by id. mmdetection needs `keep_order`: it numbers them as the file lists them,
    whatever the order of its own `classes`, and leaves out those that are not among them, which are given as `only`.
    """
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ZooError(f"{path}: over the limit of {MOST_BYTES // 10**9} GB for a file of labels.")
        if path.suffix.lower() in (".yaml", ".yml"):
            return _listed(_yaml_names(read_yaml_as_text(path)["names"]))
        if path.suffix.lower() != ".json":
            lines = path.read_text("utf-8-sig").splitlines()
            return _listed([line.strip() for line in lines if line.strip()])
        document = json.loads(path.read_bytes())
        if isinstance(document, list):
            return _listed(document)
        categories = document["categories"]
        if keep_order:
            return _of_categories([each for each in categories if each["name"] in only] or categories)
        return _of_categories(sorted(categories, key=lambda category: int(category["id"])))
    except ZooError:
        raise
    except OSError as error:
        raise ZooError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ZooError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except KeyError as error:
        raise ZooError(f"{path}: it has no {error}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise ZooError(f"{path}: not a list of class names, nor COCO annotations: {first_line(error)}.") from None


def _yaml_names(names: Any) -> Any:
    return [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names


def _listed(names: Any) -> Labels:
    """Each class's id is its place, counted from 0, as in detectron2 and mmdetection."""
    if not isinstance(names, list) or not all(isinstance(name, str) and "\0" not in name for name in names):
        raise ValueError("each name must be text")
    if names[:1] == [BACKGROUND]:
        names = names[1:]
    return Labels((BACKGROUND, *names), (None, *range(len(names))))


def _of_categories(categories: Any) -> Labels:
    with_joints: Any = next((each for each in categories if each.get("keypoints")), {})
    joints = tuple(map(str, with_joints.get("keypoints", ())))
    limbs = [(int(first) - 1, int(second) - 1) for first, second in with_joints.get("skeleton") or ()]
    return Labels(
        (BACKGROUND, *(str(category["name"]) for category in categories)),
        (None, *(int(category["id"]) for category in categories)),
        joints,
        tuple(limbs) if all(0 <= joint < len(joints) for limb in limbs for joint in limb) else (),
    )
