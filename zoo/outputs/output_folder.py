"""One run's output folder: it names each result, hands it to the writers, and keeps the journal."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ZooError
from ..files import sha256
from ..inference.result import Result
from ..markers import is_prelabel_folder
from ..media.pixel_sizes import PixelSize
from ..media.sources import without_further_bands
from ..media.video import Frame
from ..registry.card import Card
from ..registry.labels import UNUSED_CLASS
from .bad_images import BadImageError, is_fault_of_image
from .coco_dataset import CocoDataset
from .coco_results import CocoResults
from .earlier import EARLIER, move_to_earlier
from .geojson import GeoJson
from .journal import FILE, Journal, Line, check_same_job, read_journal, source_key
from .labelme import Labelme
from .resume import check_unedited, match_sources, rewrite, state_of
from .signed_files import Places, is_ours, save_drawing
from .spreadsheets import FIRST_COLUMNS, Spreadsheets
from .voc import Voc
from .writer import GrowingFile, Item, Writer
from .yolo import Yolo, YoloPolygons, YoloPoses

if TYPE_CHECKING:
    from .annotated_video import AnnotatedVideo

FORMATS: dict[str, type[Writer]] = {
    "coco": CocoResults,
    "csv": Spreadsheets,
    "coco-dataset": CocoDataset,
    "yolo": Yolo,
    "labelme": Labelme,
    "voc": Voc,
    "geojson": GeoJson,
}
VIDEO_DRAFT = ".video.nut"
CROPS = "crops"


@dataclass(frozen=True)
class OutputOptions:
    """What is to be written."""

    formats: Sequence[str]
    drawings: bool
    crops: bool
    classes: Sequence[str] | None
    pixel_size: PixelSize | None = None


class OutputFolder:
    """No result in the folder changes before the first new one. Then the earlier run's go to `earlier`."""

    def __init__(
        self, folder: Path, sources: list[Path], card: Card, wanted: OutputOptions, job: dict[str, Any]
    ) -> None:
        self.folder = folder
        self.card = card
        self.wanted = wanted
        self.job = job | vars(wanted)
        self.writers = _writers(folder, card, wanted)
        self.journal = Journal(folder / FILE, self.job)
        self.sources = {source_key(source, folder): source for source in without_further_bands(sources)}
        self.numbers = {key: number for number, key in enumerate(self.sources, 1)}
        self.places = Places(sources)
        self.names: set[str] = set()
        self.earlier_files: list[Path] = []
        self.video: AnnotatedVideo | None = None
        self.is_open = False

    @property
    def growing(self) -> dict[str, GrowingFile]:
        return {file.path.name: file for writer in self.writers for file in writer.growing}

    def prepare(self, resume: bool) -> None:
        if resume and (self.folder / FILE).is_file():
            self._resume()
            return
        self.earlier_files = self._files_of_earlier_runs()
        for writer in self.writers:
            writer.check_free(self.earlier_files)

    def _files_of_earlier_runs(self) -> list[Path]:
        # The journal comes first, so that a half-moved run cannot be resumed. Folders of labels stay in place.
        journalled: set[str] = set()
        with suppress(ZooError, OSError):
            journalled = {name for line in read_journal(self.folder)[1][-2:] for name in line.get("lengths", ())}
        files = [self.folder / FILE, self.folder / VIDEO_DRAFT]
        for kind in (CocoResults, Spreadsheets):
            paths = [path for path in kind(self.folder, self.card, []).shared_files if path.is_file()]
            files += [path for path in paths if path.name in journalled or kind.wrote(path)]
        inputs = {source.resolve() for source in self.sources.values()}
        for pattern in ("*.jpg", "*.mp4", f"{CROPS}/*/*.jpg"):
            files += [path for path in self.folder.glob(pattern) if path.resolve() not in inputs and is_ours(path)]
        return files

    def _resume(self) -> None:
        job, lines = read_journal(self.folder)
        check_same_job(job, self.job, self.folder)
        if job.get("polygons in yolo"):  # the run goes on as it began
            self.writers = [writer for writer in self.writers if not isinstance(writer, YoloPolygons)]
            for writer in self.writers:
                if type(writer) is Yolo:
                    writer.writes_polygons = "mask" in self.card.spec.heads
        if job.get("short rows in csv"):
            self.writers = [
                Spreadsheets(self.folder, self.card, each.labels, columns=FIRST_COLUMNS)
                if isinstance(each, Spreadsheets)
                else each
                for each in self.writers
            ]
        self.journal = Journal(self.folder / FILE, job | self.job)
        check_unedited(self.folder, self.writers, lines)
        changed = match_sources(self.folder, lines, self.sources)
        kept = [line.get("source") not in changed for line in lines]
        for index in self._frames_to_redo(lines):
            kept[index] = False
        stale = [line for line in lines if line.get("source") in changed and "id" in line]
        stale_files = [self.folder / name for line in stale for name in (line["drawing"], *line.get("files", ()))]
        shared = [path for writer in self.writers for path in writer.shared_files if changed]
        move_to_earlier(
            self.folder, stale_files, "Some images have changed, and are run again. Their old results are", shared
        )
        rewrite(self.journal, list(self.growing.values()), lines, kept)

        items = [line for line, is_kept in zip(lines, kept, strict=True) if is_kept and "id" in line]
        self.names = {line.get(key, "").lower() for line in items for key in ("name", "stem")}
        self.places = Places([*self.sources.values(), *{self.folder / line["drawing"] for line in items}])
        progress = self.journal.progress
        if progress.open_source and progress.drawings[progress.open_source].endswith(".mp4"):
            self._open_video(progress.open_frames)
        self.is_open = True

    def _frames_to_redo(self, lines: list[Line]) -> list[int]:
        """Gives the lines of an interrupted video whose frames its draft lacks, or all if it is no input now."""
        finished = {line["source"] for line in lines if "finished" in line}
        places = [n for n, line in enumerate(lines) if line.get("frame") is not None and line["source"] not in finished]
        if not places or lines[places[0]]["source"] not in self.sources:
            return places
        if not lines[places[0]]["drawing"].endswith(".mp4"):
            return []
        from .annotated_video import readable_frames

        return places[sum(1 for _ in readable_frames(self.folder / VIDEO_DRAFT)) :]

    def remaining(self) -> list[Path]:
        """Gives the sources that are still to do. An interrupted video comes first."""
        progress = self.journal.progress
        left = [key for key in self.sources if key not in progress.done]
        return [self.sources[key] for key in sorted(left, key=lambda key: key != progress.open_source)]

    def _begin(self) -> None:
        move_to_earlier(self.folder, self.earlier_files, "The folder's earlier results are")
        for file in (self.journal.file, *self.growing.values()):
            file.begin()
        self.is_open = True

    def write(self, result: Result) -> Path | None:
        """Write one result in every format or in none, and return the path of its drawing or video.

        Raises:
            BadImageError: If the cause lies with this image, so that others can still be written.
        """
        if not self.is_open:
            self._begin()
        assert result.path is not None
        states = [(file, file.length, file.checksum) for file in self.growing.values()]
        files: list[Path] = []
        try:
            return self._write(result, files)
        except Exception as error:
            if not is_fault_of_image(error, result.path):
                raise
            for file, length, checksum in states:
                file.cut_back(length, checksum)
            for path in files:
                with suppress(OSError):  # it may never have been written
                    path.unlink()
            raise BadImageError.of(error, result.path) from error

    def _write(self, result: Result, files: list[Path]) -> Path | None:
        """Write one result, and add to `files` each file that is for it alone."""
        assert result.path is not None
        source = source_key(result.path, self.folder)
        line: Line = {"source": source, "frame": result.frame, "id": self._new_id(result, source)}
        name = self.journal.progress.names.get(source)
        if name is None:
            name = self._new_name(result.path.stem)
            line |= {"given": result.path.as_posix(), "sha256": sha256(result.path)}
        stem = name if result.frame is None else self._new_name(f"{name}_{result.frame:06}")
        shown = result.above(result._drawing_threshold)
        item = Item(result, shown[np.array(shown.names, object) != UNUSED_CLASS], line["id"], stem, files)
        for writer in self.writers:
            writer.write(item)
        if self.wanted.crops and len(item.shown):
            self._save_crops(item, result.path)
        drawing = self._draw(item, result.path, name) if self.wanted.drawings else None
        line |= {"name": name, "stem": stem, "drawing": drawing.name if drawing else "", "shown": len(item.shown)}
        line["files"] = [path.relative_to(self.folder).as_posix() for path in item.files]
        self.journal.add(line | state_of(self.growing))
        return drawing

    def _new_name(self, stem: str) -> str:
        name = stem
        number = 1
        while name.lower() in self.names:
            number += 1
            name = f"{stem}_{number}"
        self.names.add(name.lower())
        return name

    def _new_id(self, result: Result, source: str) -> int:
        """Gives an image's place among the inputs, unless a resumed run has used that. Frames come after all those."""
        number = self.numbers[source]
        if result.frame is None and number not in self.journal.progress.ids:
            return number
        return max(self.journal.progress.highest_id, len(self.numbers)) + 1

    def _save_crops(self, item: Item, source: Path) -> None:
        for number, (name, crop) in enumerate(zip(item.shown.names, item.shown._crops(), strict=True), 1):
            folder = self.folder / CROPS / (re.sub(r"[^\w -]", "_", name).strip()[:100] or "_")
            item.files.append(self.places.find(folder, f"{item.name}_{number}", ".jpg", source))
            save_drawing(crop, item.files[-1])

    def _draw(self, item: Item, source: Path, name: str) -> Path:
        frame = item.result._source
        if not isinstance(frame, Frame) or frame.time is None or frame.duration is None:
            path = self.places.claim(self.folder, item.name, ".jpg", source)
            save_drawing(item.result.draw(), path)
            return path
        video = self.video or self._open_video()
        video.add(np.asarray(item.result.draw()), frame.time, frame.duration)
        known = self.journal.progress.drawings.get(source_key(source, self.folder))
        return self.folder / known if known else self.places.claim(self.folder, name, ".mp4", source)

    def _open_video(self, kept_frames: int = 0) -> "AnnotatedVideo":
        from .annotated_video import AnnotatedVideo

        self.video = AnnotatedVideo(self.folder / VIDEO_DRAFT, kept_frames)
        return self.video

    def finish_video(self) -> None:
        """Closes the video after its last frame."""
        source = self.journal.progress.open_source
        if source is not None:
            self._close_video()
            self.journal.add({"source": source, "finished": True})
            (self.folder / VIDEO_DRAFT).unlink(missing_ok=True)
        elif self.video is not None:  # its very first frame failed
            self.video.discard()
            self.video = None

    def _close_video(self) -> None:
        progress = self.journal.progress
        video, self.video = self.video, None
        if video is not None and progress.open_source is not None:
            video.finish(self.folder / progress.drawings[progress.open_source])

    def close(self) -> None:
        """Completes every file. It is also called after an interruption."""
        if not self.is_open:
            return
        self._close_video()
        hashes: dict[str, str] = {}
        for writer in self.writers:
            writer.close()
            hashes |= {path.relative_to(self.folder).as_posix(): sha256(path) for path in writer.shared_files}
        self.journal.add({"hashes": hashes})


def without_earlier_outputs(found: list[Path], folder: Path) -> list[Path]:
    """Drops what earlier runs wrote from the files of a folder or a pattern that takes in the output folder."""
    root = folder.resolve()
    copies = [
        root / name for name in (*FORMATS, YoloPolygons.format, YoloPoses.format) if is_prelabel_folder(root / name)
    ]
    copies += [each for copy in copies for each in root.glob(f"{EARLIER}/*/{copy.name}")]

    def is_output(path: Path) -> bool:
        return root in path.parents and (any(each in path.parents for each in copies) or is_ours(path))

    return [path for path in found if not is_output(path.resolve())]


def _writers(folder: Path, card: Card, wanted: OutputOptions) -> list[Writer]:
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
