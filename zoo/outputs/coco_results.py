"""`results.json`: a COCO results list, with every detection."""

import json
from pathlib import Path

from ..registry.card import Card
from .writer import GrowingFile, Item, Writer, not_ours

ROW_KEYS = {"image_id", "file_name", "category_id", "label", "bbox", "score"}
LONGEST_ROW = 10_000_000


class CocoResults(Writer):
    def __init__(self, folder: Path, card: Card, labels: list[int]) -> None:
        super().__init__(folder, card, labels)
        self.growing = [GrowingFile(folder / "results.json", b"[", b"]\n")]

    def check_free(self) -> None:
        """Only the first row is read, since the file may be huge."""
        if not self.target.exists():
            return
        with self.target.open(encoding="utf-8", errors="replace") as file:
            start = file.read(LONGEST_ROW).strip()
        if start in ("", "[]"):
            return
        try:
            row, _ = json.JSONDecoder().raw_decode(start[1:].lstrip())
        except (ValueError, RecursionError):
            row = None
        if start[0] != "[" or not isinstance(row, dict) or not row.keys() >= ROW_KEYS:
            raise not_ours(self.target)

    def write(self, item: Item) -> None:
        (file,) = self.growing
        if rows := item.result.to_coco(item.image_id):
            separator = "" if file.is_empty else ",\n"
            file.add((separator + ",\n".join(map(json.dumps, rows))).encode())
