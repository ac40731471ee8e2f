"""`results.json`: a COCO results list, with every detection."""

import json
from pathlib import Path

from ..registry.card import Card
from .writer import GrowingFile, Item, Writer

ROW_KEYS = {"image_id", "file_name", "category_id", "label", "bbox", "score"}
MAX_ROW = 10_000_000


class CocoResults(Writer):
    def __init__(self, folder: Path, card: Card, labels: list[int]) -> None:
        super().__init__(folder, card, labels)
        self.growing = [GrowingFile(folder / "results.json", b"[", b"]\n", b",\n")]

    @staticmethod
    def wrote(path: Path) -> bool:
        """Tells whether `predict` wrote a file. Only the first row is read, since the file may be huge."""
        with path.open(encoding="utf-8", errors="replace") as file:
            start = file.read(MAX_ROW).strip()
        if start in ("", "[]"):
            return True
        try:
            row, _ = json.JSONDecoder().raw_decode(start[1:].lstrip())
        except (ValueError, RecursionError):
            return False
        return start[0] == "[" and isinstance(row, dict) and row.keys() >= ROW_KEYS

    def write(self, item: Item) -> None:
        (file,) = self.growing
        file.add(file.separator.join(json.dumps(row).encode() for row in item.result.to_coco(item.image_id)))
