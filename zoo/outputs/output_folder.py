"""One run's output folder: it names each result, hands it to the writers, and keeps the journal."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ZooError
from ..files import sha256
from ..registry.card import Card
from ..registry.labels import UNUSED_CLASS
from ..runtime.result import Result
from ..runtime.video import Frame
from .coco_dataset import CocoDataset
from .coco_results import CocoResults
from .journal import Journal
from .labelme import Labelme
from .own_files import Places, is_ours, save_drawing
from .prelabels import is_prelabel_folder
from .spreadsheets import Spreadsheets
from .writer import Item, Writer
from .yolo import Yolo, YoloPoses

if TYPE_CHECKING:
    from .annotated_video import AnnotatedVideo

FORMATS: dict[str, type[Writer]] = {
    "coco": CocoResults,
    "csv": Spreadsheets,
    "coco-dataset": CocoDataset,
    "yolo": Yolo,
    "labelme": Labelme,
}
VIDEO_DRAFT = ".video.nut"


@dataclass(frozen=True)
class Wanted:
    """What is to be written."""

    formats: Sequence[str]
    pictures: bool
    crops: bool
    classes: Sequence[str] | None


class OutputFolder:
    """Nothing in the folder changes before the first result."""

    def __init__(self, folder: Path, sources: list[Path], card: Card, wanted: Wanted, job: dict[str, Any]) -> None:
        self.folder = folder
        self.wanted = wanted
        self.writers = _writers(folder, card, wanted)
        self.journal = Journal(folder, job | vars(wanted))
        self.numbers = {_key(source): number for number, source in enumerate(sources, 1)}
        self.places = Places(sources)
        self.names: set[str] = set()
        self.video: AnnotatedVideo | None = None
        self.is_open = False

    def prepare(self, resume: bool) -> None:
        if not resume or not self.journal.file.path.is_file():
            for writer in self.writers:
                writer.check_free()
            return
        self.journal.read()
        progress = self.journal.progress
        for name, digest in progress.hashes.items():
            if (self.folder / name).is_file() and sha256(self.folder / name) != digest:
                raise ZooError(f"{self.folder / name}: was edited since the run stopped, and resuming would undo that.")
        if progress.open_video is not None:
            self.journal.read(progress.items - progress.open_frames + self._frames_to_keep())
        progress = self.journal.progress
        self.names = {name.lower() for name in progress.names.values()}
        self.places = Places([*map(Path, self.numbers), *(self.folder / name for name in progress.drawings.values())])
        self._open()

    def _frames_to_keep(self) -> int:
        """Of the video that was interrupted, those that its draft still holds."""
        progress = self.journal.progress
        if progress.open_video not in self.numbers:
            return 0
        if not self.wanted.pictures:
            return progress.open_frames
        from .annotated_video import readable_frames

        return min(progress.open_frames, sum(1 for _ in readable_frames(self.folder / VIDEO_DRAFT)))

    def remaining(self, sources: list[Path]) -> list[Path]:
        """An interrupted video comes first."""
        progress = self.journal.progress
        left = [source for source in sources if _key(source) not in progress.done]
        return sorted(left, key=lambda source: _key(source) != progress.open_video)

    def _open(self) -> None:
        progress = self.journal.progress
        self.journal.open()
        for writer in self.writers:
            for file in writer.growing:
                file.open(progress.lengths.get(file.path.name))
        if self.wanted.pictures and progress.open_frames:
            self._open_video(progress.open_frames)
        self.is_open = True

    def write(self, result: Result) -> Path | None:
        """Gives the path of its drawing or video."""
        if not self.is_open:
            self._open()
        assert result.path is not None
        source = _key(result.path)
        name = self.journal.progress.names.get(source) or self._new_name(result.path)
        stem = name if result.frame is None else f"{name}_{result.frame:06}"
        shown = result.above(result._drawing_threshold)
        item = Item(result, shown[np.array(shown.names, object) != UNUSED_CLASS], self._new_id(result, source), stem)
        for writer in self.writers:
            writer.write(item)
        if self.wanted.crops and len(item.shown):
            self._save_crops(item, result.path)
        drawing = self._draw(result, result.path, name) if self.wanted.pictures else None

        line: dict[str, Any] = {"source": source, "frame": result.frame, "id": item.image_id, "name": name}
        line |= {"drawing": drawing.name if drawing else "", "shown": len(item.shown)}
        line["lengths"] = {file.path.name: file.length for writer in self.writers for file in writer.growing}
        self.journal.add(line)
        return drawing

    def _new_name(self, source: Path) -> str:
        name = source.stem
        number = 1
        while name.lower() in self.names:
            number += 1
            name = f"{source.stem}_{number}"
        self.names.add(name.lower())
        return name

    def _new_id(self, result: Result, source: str) -> int:
        """A picture's place among the inputs, unless a resumed run has used that. Frames come after all those."""
        number = self.numbers[source]
        if result.frame is None and number not in self.journal.progress.ids:
            return number
        return max(self.journal.progress.highest_id, len(self.numbers)) + 1

    def _save_crops(self, item: Item, source: Path) -> None:
        for number, (name, crop) in enumerate(zip(item.shown.names, item.shown._crops(), strict=True), 1):
            folder = self.folder / "crops" / (re.sub(r"[^\w -]", "_", name).strip()[:100] or "_")
            save_drawing(crop, self.places.find(folder, f"{item.name}_{number}", ".jpg", source))

    def _draw(self, result: Result, source: Path, name: str) -> Path:
        frame = result._picture
        if not isinstance(frame, Frame):
            path = self.places.claim(self.folder, name, ".jpg", source)
            save_drawing(result.draw(), path)
            return path
        video = self.video or self._open_video()
        video.add(np.asarray(result.draw()), frame.time, frame.duration)
        known = self.journal.progress.drawings.get(_key(source))
        return self.folder / known if known else self.places.claim(self.folder, name, ".mp4", source)

    def _open_video(self, kept_frames: int = 0) -> "AnnotatedVideo":
        from .annotated_video import AnnotatedVideo

        self.video = AnnotatedVideo(self.folder / VIDEO_DRAFT, kept_frames)
        return self.video

    def finish_video(self) -> None:
        """After its last frame."""
        source = self.journal.progress.open_video
        if source is not None:
            self._close_video()
            self.journal.add({"finished": source})
            (self.folder / VIDEO_DRAFT).unlink(missing_ok=True)

    def _close_video(self) -> None:
        progress = self.journal.progress
        video, self.video = self.video, None
        if video is not None and progress.open_video is not None:
            video.finish(self.folder / progress.drawings[progress.open_video])

    def close(self) -> None:
        """Also after an interruption, so that every file is whole."""
        if not self.is_open:
            return
        self._close_video()
        hashes: dict[str, str] = {}
        for writer in self.writers:
            writer.close()
            hashes |= {path.relative_to(self.folder).as_posix(): sha256(path) for path in writer.shared_files}
        self.journal.add({"hashes": hashes})


def without_earlier_outputs(found: list[Path], folder: Path) -> list[Path]:
    """For the files of a folder or a pattern that may take in the output folder."""
    root = folder.resolve()
    copies = [root / name for name in (*FORMATS, YoloPoses.format) if is_prelabel_folder(root / name)]

    def is_output(path: Path) -> bool:
        return root in path.parents and (any(each in path.parents for each in copies) or is_ours(path))

    return [path for path in found if not is_output(path.resolve())]


def _writers(folder: Path, card: Card, wanted: Wanted) -> list[Writer]:
    kinds = [FORMATS[name] for name in wanted.formats]
    if Yolo in kinds and {"mask", "keypoint"} <= set(card.spec.heads):
        kinds.append(YoloPoses)
    names = wanted.classes or card.labels.names[1:]
    labels = [label for label, name in enumerate(card.labels.names) if label and name in names and name != UNUSED_CLASS]
    return [kind(folder, card, labels) for kind in kinds]


def _key(source: Path) -> str:
    return str(source.absolute())
