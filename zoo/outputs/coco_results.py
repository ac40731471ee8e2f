"""`results.json`: a COCO results list, with every detection."""

import json
from pathlib import Path

from ..registry.metadata import Metadata
from .writer import GrowingFile, Item, Writer


class CocoResults(Writer):
    def __init__(self, folder: Path, metadata: Metadata, labels: list[int]) -> None:
        super().__init__(folder, metadata, labels)
        self.growing = [GrowingFile(folder / "results.json", start=b"[", end=b"]\n", separator=b",\n")]

    def write(self, item: Item) -> None:
        (file,) = self.growing
        rows = item.result.to_coco(item.image_id)
        file.add(file.separator.join(json.dumps(row).encode() for row in rows))
