"""DOTA's text files, with four corners for each object: as pre-labels, and as results for its Task 1."""

import re
from array import array
from pathlib import Path

import numpy as np

from ..files import atomic
from ..registry.metadata import Metadata
from ..text import printable
from .prelabels import PreLabels, copy_image
from .writer import GrowingFile, Item

MAX_CLASS_IN_FILE_NAME = 60  # characters, of up to four bytes


class Dota(PreLabels):
    """The files have none of DOTA's optional header lines, on which mmrotate's reader fails."""

    format = "dota"

    def descriptions(self) -> dict[str, str]:
        names = [" ".join(self.metadata.labels.names[label].split()) for label in self.labels]
        return {"classes.txt": "".join(f"{name}\n" for name in names)}

    def write(self, item: Item) -> None:
        confident = item.confident
        copy_image(item, self.target / "images")
        objects = zip(confident.corners(), confident.names, strict=True)
        lines = [f"{_fields(corners)} {_one_field(name)} 0\n" for corners, name in objects]
        item.write_bytes(self.target / "labelTxt" / f"{item.name}.txt", "".join(lines).encode())


class DotaTask1(PreLabels):
    """A file for each class, with every detection and its score. They grow as one hidden file, and part at the end."""

    format = "dota-task1"

    def __init__(self, folder: Path, metadata: Metadata, labels: list[int]) -> None:
        super().__init__(folder, metadata, labels)
        self.growing = [GrowingFile(self.target / ".task1")]  # each line begins with its label
        self.paths: dict[int, Path] = {}  # by label
        taken = set()  # in lower case, since Windows and macOS ignore case
        for label in labels:
            name = re.sub(r"[^\w-]", "_", _one_field(metadata.labels.names[label]))[:MAX_CLASS_IN_FILE_NAME]
            while name.lower() in taken:
                name += f"_{label}"
            taken.add(name.lower())
            self.paths[label] = self.target / f"Task1_{name}.txt"

    @property
    def shared_files(self) -> list[Path]:
        return list(self.paths.values())

    def write(self, item: Item) -> None:
        result = item.result[np.isin(item.result.labels, self.labels)]
        image = _one_field(item.name)
        objects = zip(result.labels.tolist(), result.scores, result.corners(), strict=True)
        lines = [f"{label} {image} {score:.6f} {_fields(corners)}\n" for label, score, corners in objects]
        self.growing[0].add("".join(lines).encode())

    def close(self) -> None:
        with self.growing[0].path.open("rb") as all_lines:
            offsets = {label: array("q") for label in self.paths}  # the lines themselves may not fit in memory
            offset = 0
            for line in all_lines:
                offsets[int(line.partition(b" ")[0])].append(offset)
                offset += len(line)
            for label, path in self.paths.items():
                with atomic(path) as draft, draft.open("wb") as file:
                    for offset in offsets[label]:
                        all_lines.seek(offset)
                        file.write(all_lines.readline().partition(b" ")[2])


def _fields(corners: np.ndarray) -> str:
    return " ".join(f"{value:.2f}" for value in corners.ravel())


def _one_field(name: str) -> str:
    """Join a name's words with hyphens, as in DOTA's own large-vehicle, since its readers split lines at spaces."""
    return printable("-".join(name.split()))
