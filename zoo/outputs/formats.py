"""The table of `predict`'s formats, and the writers that a run needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..media.pixel_sizes import PixelSize
from ..registry.card import Card
from ..registry.labels import UNUSED_CLASS
from .coco_dataset import CocoDataset
from .coco_results import CocoResults
from .geojson import GeoJson
from .labelme import Labelme
from .prelabels import PreLabels
from .spreadsheets import Spreadsheets
from .voc import Voc
from .writer import Writer
from .yolo import Yolo, YoloPolygons, YoloPoses

FORMATS: dict[str, type[Writer]] = {
    "coco": CocoResults,
    "csv": Spreadsheets,
    "coco-dataset": CocoDataset,
    "yolo": Yolo,
    "labelme": Labelme,
    "voc": Voc,
    "geojson": GeoJson,
}
LABEL_FOLDERS = [kind.format for kind in (*FORMATS.values(), YoloPolygons, YoloPoses) if issubclass(kind, PreLabels)]


@dataclass(frozen=True)
class OutputOptions:
    """What is to be written."""

    formats: Sequence[str]
    drawings: bool
    crops: bool
    classes: Sequence[str] | None
    pixel_size: PixelSize | None = None


def writers_for(folder: Path, card: Card, wanted: OutputOptions) -> list[Writer]:
    kinds = [FORMATS[name] for name in wanted.formats]
    if Yolo in kinds and "mask" in card.spec.heads:
        kinds.append(YoloPolygons)
    if Yolo in kinds and {"mask", "keypoint"} <= set(card.spec.heads):
        kinds.append(YoloPoses)
    names = wanted.classes or card.labels.names[1:]
    labels = [label for label, name in enumerate(card.labels.names) if label and name in names and name != UNUSED_CLASS]
    return [
        Spreadsheets(folder, card, labels, wanted.pixel_size) if kind is Spreadsheets else kind(folder, card, labels)
        for kind in kinds
    ]
