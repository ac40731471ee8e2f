"""One run's output folder: it names each result, hands it to the writers, and keeps the journal."""

import hashlib
import io
import re
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ..earlier import FileGuard
from ..files import sha256, write_bytes
from ..inference.line_counter import LineCounter
from ..inference.object_table import Calibration
from ..inference.result import Result
from ..markers import CROPS, DRAWING_SUFFIX, JOURNAL, read_lines, written_by_predict
from ..media.addresses import stem_of_address
from ..media.image_files import MAX_JPEG_SIDE
from ..media.sources import without_extra_band_files
from ..media.video import Frame
from ..registry.documents import parsed
from ..registry.labels import UNUSED_CLASS
from ..registry.metadata import Metadata
from ..text import plural
from .bad_images import BadImageError, is_fault_of_image
from .formats import OutputOptions, writers_for
from .journal import VERSION, Journal, Line, Source, check_same_job, source_key
from .last_run import VIDEO_DRAFT, clear_dropped, clear_last_run
from .migration import migrate_folder, migrated_job
from .resume import check_unedited, lengths_and_checksums, match_sources, rewrite
from .writer import GrowingFile, Item

if TYPE_CHECKING:
    from .annotated_video import AnnotatedVideo

MAX_CLASS_FOLDER_NAME = 100  # characters


class OutputFolder:
    """One run's output folder. The last run's results stay untouched until the first new one is written."""

    def __init__(
        self,
        guard: FileGuard,
        sources: list[Source],
        metadata: Metadata,
        options: OutputOptions,
        job: dict[str, Any],
        duration: float | None = None,
    ) -> None:
        self.guard = guard
        self.folder = folder = guard.folder
        self.options = options
        self.job = job | vars(options)
        self.duration = duration  # after which each video is ended
        self.fingerprints: dict[str, str] = {}  # of the addresses that have been opened, by name
        self.writers = writers_for(folder, metadata, options)
        self.calibration = Calibration(options.pixel_size)
        self.counter = LineCounter(*options.count_line) if options.count_line else None
        self.journal = Journal(folder / JOURNAL, self.job)
        files = set(without_extra_band_files([source for source in sources if isinstance(source, Path)]))
        sources = [source for source in sources if source in files or not isinstance(source, Path)]
        self.sources = {source_key(source, folder): source for source in sources}
        self.numbers = {key: number for number, key in enumerate(self.sources, 1)}
        self.names: set[str] = set()  # the items' stems, in lower case, since Windows and macOS ignore case
        self.last_numbers: dict[str, int] = {}  # each stem's last suffix, so that many duplicates take linear time
        self.drawings: set[str] = set()  # the names of the items' drawings, in lower case
        self.video: AnnotatedVideo | None = None
        self.is_open = False

    @property
    def growing(self) -> dict[str, GrowingFile]:
        return {file.path.name: file for writer in self.writers for file in writer.growing}

    @property
    def shared_files(self) -> list[Path]:
        return [path for writer in self.writers for path in writer.shared_files]

    @property
    def targets(self) -> list[Path]:
        """The files and folders that the formats need for themselves."""
        return [*(writer.target for writer in self.writers), *self.shared_files]

    def prepare(self, resume: bool) -> None:
        """Resume the folder's last run if asked to, or else check that a new one would replace no input."""
        self.guard.last_run = written_by_predict(self.folder)
        if resume and (self.folder / JOURNAL).is_file():
            self._resume()
        else:
            self.guard.check(*self.targets)

    def _begin(self) -> None:
        clear_last_run(self.guard)
        self.guard.clear(*self.targets)
        self.journal.file.begin()
        self.journal.add({"written": dict.fromkeys(map(self._name, self.shared_files))})
        for file in self.growing.values():
            file.begin()
        self._open()

    def _open(self) -> None:
        self._add_hashes({path: None for writer in self.writers for path in writer.describe()})
        self.is_open = True

    def _resume(self) -> None:
        """Check the last run's job and files, drop the results that no longer hold, and reopen the files."""
        with (self.folder / JOURNAL).open("rb") as file, parsed(file.readline(), file.name, VERSION) as header:
            job = migrated_job(header["job"], header["format_version"])
        check_same_job(job, self.job, self.folder)
        lines = list(read_lines(self.folder / JOURNAL))[1:]
        files = {key: source for key, source in self.sources.items() if isinstance(source, Path)}
        migrate_folder(self.guard, job, lines, files)
        self.journal = Journal(self.folder / JOURNAL, job | self.job)
        check_unedited(self.guard, self.writers, lines)
        changed = match_sources(self.folder, lines, self.sources, self.duration)
        kept = [line.get("source") not in changed for line in lines]
        for index in self._frames_to_redo(lines):
            kept[index] = False
        if changed:
            noun = "changed image" if changed <= files.keys() else "changed or unverified input"
            print(f"note: running {plural(len(changed), noun)} again.", file=sys.stderr)
        if changed and not self.guard.overwrite:
            self.guard.keep_copies(*self.shared_files)
        clear_dropped(self.guard, lines, kept, changed)
        written = {name: digest for name, digest in self.guard.last_run.items() if (self.folder / name).exists()}
        rewrite(self.journal, list(self.growing.values()), lines, kept, written)

        items = [line for line, is_kept in zip(lines, kept, strict=True) if is_kept and "id" in line]
        self.names = {line[key].lower() for line in items for key in ("name", "stem")}
        self.drawings = {line["drawing"].lower() for line in items}
        progress = self.journal.progress
        drawing = progress.drawings[progress.open_source] if progress.open_source else ""
        if progress.is_open_source_live:
            self._recover_live_video(drawing)
        elif drawing.endswith(".mp4"):
            self._open_video(progress.open_frames)
        if self.counter:
            self.counter.counts = progress.crossings.copy()
            self.counter._take_over(progress.positions)
        self._open()

    def _recover_live_video(self, drawing: str) -> None:
        """Finish the video of a live source whose run was killed. This run's frames go to a new one."""
        if drawing:
            self._open_video().recover(self.folder / drawing)
            self.video = None
            if (self.folder / drawing).is_file():
                self._add_hashes({self.folder / drawing: None})
        self.finish_video()

    def _frames_to_redo(self, lines: list[Line]) -> list[int]:
        """Return the indices of a stopped video's lines that its draft lacks, or all if it is no longer an input."""
        finished = {line["source"] for line in lines if "finished" in line}
        frame_indices = [index for index, line in enumerate(lines) if line.get("frame") is not None]
        repeatable = [index for index in frame_indices if "live" not in lines[index]]
        indices = [index for index in repeatable if lines[index]["source"] not in finished]
        if not indices or lines[indices[0]]["source"] not in self.sources:
            return indices
        if not lines[indices[0]]["drawing"].endswith(".mp4"):
            return []
        from .annotated_video import readable_frames

        frames_in_draft = sum(1 for _ in readable_frames(self.folder / VIDEO_DRAFT))
        return indices[frames_in_draft:]

    def remaining(self) -> list[Source]:
        """Return the sources that are still to do. An interrupted video comes first."""
        progress = self.journal.progress
        unfinished = [key for key in self.sources if key not in progress.done]
        return [self.sources[key] for key in sorted(unfinished, key=lambda key: key != progress.open_source)]

    def write(self, result: Result) -> Path | None:
        """Write one result in every format or in none, and return the path of its drawing or video.

        Raises:
            BadImageError: If the cause lies with this image, so that others can still be written.
        """
        if not self.is_open:
            self._begin()
        states = [(file, file.length, file.checksum) for file in self.growing.values()]
        files: dict[Path, str | None] = {}
        try:
            return self._write(result, files)
        except Exception as error:
            if not is_fault_of_image(error, origin_of(result)):
                raise
            for file, length, checksum in states:
                file.truncate(length, checksum)
            if self.counter:
                self.counter.counts = self.journal.progress.crossings.copy()
            for path in files:
                with suppress(OSError):  # it may never have been written
                    path.unlink()
            raise BadImageError.of(error, origin_of(result)) from error

    def _write(self, result: Result, files: dict[Path, str | None]) -> Path | None:
        """Write one result, and add to `files` each file that is for it alone."""
        source = source_key(result.path, self.folder) if result.path else str(result.address)
        line: Line = {"source": source, "frame": result.frame, "id": self._new_id(result, source)}
        name = self.journal.progress.names.get(source)
        if name is None:
            name = self._new_name(result.path.stem if result.path else stem_of_address(source))
            line |= self._identity_of_source(result)
        stem = name if result.frame is None else self._new_name(f"{name}_{result.frame:06}")
        if result._is_live:
            line["live"] = {"time": result.time, "clock": round(time.time(), 3)}
            self.names.discard(stem.lower())  # its number never comes again, and the set must not grow for ever
        confident = result.above(result._drawing_threshold)
        confident = confident[np.array(confident.names, object) != UNUSED_CLASS]
        item = Item(result, confident, line["id"], stem, self.guard, self.calibration, line.get("sha256"), files)
        if result.track_id is not None:
            line["highest_track_id"] = int(result.track_id.max(initial=0))
        if self.counter:
            item = replace(item, crossings=self.counter.update(confident))
            line["crossings"] = [(crossing.name, crossing.direction) for crossing in item.crossings]
            line["positions"] = [] if result._is_live else self.counter._handover()  # a live scene moves on
        for writer in self.writers:
            writer.write(item)
        self._add_hashes(files)
        if self.options.crops and len(item.confident):
            self._save_crops(item, result.path)
        drawing = self._draw(item, name) if self.options.drawings else None
        line["files"] = [self._name(path) for path in files if path != drawing]
        drawing_name = drawing.name if drawing else ""
        line |= {"name": name, "stem": stem, "drawing": drawing_name, "shown": len(confident)}
        self.journal.add(line | lengths_and_checksums(self.growing))
        return drawing

    def _identity_of_source(self, result: Result) -> Line:
        """Return the entries of a source's first line, by which a run that resumes recognises it."""
        if result.path:
            return {"given": result.path.as_posix(), "sha256": sha256(result.path)}
        identity: Line = {"address": True, "sha256": self.fingerprints.get(str(result.address), "")}
        return identity if result.time is None else identity | {"duration": self.duration}

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _add_hashes(self, files: dict[Path, str | None]) -> None:
        """List files in the journal. Only those whose hash is not given are read."""
        hashes = {self._name(path): digest or sha256(path) for path, digest in files.items()}
        if hashes:
            self.journal.add({"written": hashes})

    def _new_name(self, stem: str) -> str:
        """Reserve a stem for an item's files, with a number added if another item has it."""
        name = stem
        number = self.last_numbers.get(stem, 1)
        while name.lower() in self.names:
            number += 1
            name = f"{stem}_{number}"
            self.last_numbers[stem] = number
        self.names.add(name.lower())
        return name

    def _new_id(self, result: Result, source: str) -> int:
        """Return an image's position among the inputs, unless a resumed run has used it. Frames come after those."""
        number = self.numbers[source]
        if result.frame is None and not self.journal.progress.has_id(number):
            return number
        return max(self.journal.progress.highest_id, len(self.numbers)) + 1

    def _save_crops(self, item: Item, source: Path | None) -> None:
        crops = zip(item.confident.names, item.confident._crops(), strict=True)
        for number, (class_name, crop) in enumerate(crops, 1):
            safe_name = re.sub(r"[^\w -]", "_", class_name).strip()[:MAX_CLASS_FOLDER_NAME]
            folder = self.folder / CROPS / (safe_name or "_")
            path = self._unused_path(folder, f"{item.name}_{number}", ".jpg", source)
            self._save_jpeg(crop, item.new_file(path))

    def _draw(self, item: Item, name: str) -> Path:
        """Save an item's drawing as a JPEG, or add it to the video whose stem is `name`. Return that file's path."""
        source, frame = item.result.path, item.result._source
        drawing = item.result.draw(**self.options.style)
        if self.counter:
            self.counter.draw(drawing, self.options.style.get("line_width"))
        if not isinstance(frame, Frame) or frame.time is None or frame.duration is None:
            path = item.new_file(self._unused_path(self.folder, item.name, ".jpg", source))
            self._save_jpeg(drawing, path)
        else:
            video = self.video or self._open_video()
            progress = self.journal.progress
            if frame.is_live and progress.open_source is None:
                video.start = frame.time
            video.add(np.asarray(drawing), frame.time, frame.duration)
            if progress.open_source is not None:
                return self.folder / progress.drawings[progress.open_source]
            path = item.new_file(self._unused_path(self.folder, name, ".mp4", source))
        self.drawings.add(path.name.lower())
        return path

    def _save_jpeg(self, image: Image.Image, path: Path) -> None:
        image.thumbnail((MAX_JPEG_SIDE, MAX_JPEG_SIDE))
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=92)
        content = buffer.getvalue()
        # It is listed before it exists, so that no kill leaves one that passes for a photo.
        self._add_hashes({path: hashlib.sha256(content).hexdigest()})
        write_bytes(path, content)

    def _unused_path(self, folder: Path, stem: str, suffix: str, source: Path | None) -> Path:
        """Return a path that is neither an input's nor that of another drawing of this run."""
        is_beside_source = source is not None and source.resolve().parent == folder.resolve()
        if is_beside_source or self.guard.holds_input(folder / f"{stem}{suffix}"):
            stem += DRAWING_SUFFIX
        path = folder / f"{stem}{suffix}"
        number = 1
        while self._name(path).lower() in self.drawings or self.guard.holds_input(path):
            number += 1
            path = folder / f"{stem}_{number}{suffix}"
        return path

    def _open_video(self, kept_frames: int = 0) -> "AnnotatedVideo":
        from .annotated_video import AnnotatedVideo

        self.video = AnnotatedVideo(self.folder / VIDEO_DRAFT, kept_frames)
        return self.video

    def finish_video(self) -> None:
        """Close the video after its last frame."""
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
            path = self.folder / progress.drawings[progress.open_source]
            video.finish(path)
            self._add_hashes({path: None})

    def close(self) -> None:
        """Complete every file. It is also called after an interruption."""
        if not self.is_open:
            return
        self._close_video()
        for writer in self.writers:
            writer.close()
        growing_paths = [file.path for file in self.growing.values()]
        paths = dict.fromkeys([*self.shared_files, *growing_paths])
        self.journal.add({"hashes": {self._name(path): sha256(path) for path in paths}})


def origin_of(result: Result) -> Path | str:
    """Return the path of a result's file, or the name of its address."""
    return result.path or str(result.address)
