"""Running a model over files and addresses, while another thread draws and writes."""

import math
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from itertools import groupby
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..inference.batch_runner import BatchRunner
from ..inference.result import Result
from ..inference.result_arrays import describe_counts
from ..media.addresses import Address
from ..media.images import count_pages
from ..media.sources import has_frames
from ..media.video import Frame, count_frames, is_video
from ..media.web import fingerprint_of, open_address
from ..text import plural, printable
from .bad_images import BadImageError
from .journal import Line, Source
from .output_folder import OutputFolder, origin_of
from .progress_line import progress_line

MAX_UNWRITTEN = 8
MAX_UNWRITTEN_LIVE = 1  # a longer queue would only make the files lag behind the camera
LARGE_IMAGE_PIXELS = 20_000_000  # after a larger image, the next is not read until it is written


class FileRun:
    def __init__(self, runner: BatchRunner, folder: OutputFolder, every: int, duration: float = math.inf) -> None:
        self.runner = runner
        self.folder = folder
        self.every = every
        self.duration = duration
        self.errors: list[str] = []  # both threads add to it
        self.bad_videos: set[Path | str] = set()
        self.writer = ThreadPoolExecutor(1)
        self.unwritten: deque[Future] = deque()
        self.has_failed_writing = False
        self.is_closed = False
        self.write_lock = threading.Lock()

    @property
    def failures(self) -> int:
        return len(self.errors)

    def run(self, sources: list[Source]) -> None:
        sources = [source for source in sources if isinstance(source, Address) or self._can_be_written(source)]
        files = [source for source in sources if isinstance(source, Path)]
        videos = {file for file in files if has_frames(file, self.runner.transform)}
        total = len(files) - len(videos) + sum(map(self._count_frames, videos))
        total -= self.folder.journal.progress.open_frames
        has_addresses = len(files) < len(sources)
        is_total_known = not has_addresses and self.duration == math.inf
        unit = "frame" if videos or has_addresses else "image"
        try:
            with _stopping_on_sigterm(), progress_line(total if is_total_known else None, unit) as advance, self.writer:
                for are_images, group in groupby(sources, lambda each: isinstance(each, Path) and each not in videos):
                    if are_images:
                        self._run_images(list(group), advance)
                        continue
                    for source in group:
                        self._run_source(source, advance, is_last=source == sources[-1])
                self._wait(0)
        finally:
            # A second Ctrl-C cuts short the wait for the writer thread, which must not append to a finished CSV file.
            self.is_closed = True
            with self.write_lock:
                try:
                    progress = self.folder.journal.progress
                    if progress.is_open_source_live and not self.has_failed_writing:  # Ctrl-C is its usual end
                        self._finish_video(str(progress.open_source))
                finally:
                    self.folder.close()

    def _can_be_written(self, source: Path) -> bool:
        try:
            for writer in self.folder.writers:
                writer.check_source(source)
        except ZooError as error:
            self._report(error)
            return False
        return True

    def _count_frames(self, video: Path) -> int:
        with suppress(ZooError):  # it is reported in its turn
            count = count_frames(video) if is_video(video) else count_pages(video)
            return math.ceil(count / self.every)
        return 0

    def _run_images(self, images: list[Any], advance: Callable) -> None:
        for result in self.runner.stream(images, self._report):
            self._submit(self._write_image, result, advance)
            self._wait(0 if math.prod(result.image_size) > LARGE_IMAGE_PIXELS else MAX_UNWRITTEN)

    def _run_source(self, source: Source, advance: Callable, is_last: bool) -> None:
        """Run a video, a file of pages, or whatever an address turns out to hold."""
        self._wait(0)
        name = source.name if isinstance(source, Address) else source
        opened: Any = None
        try:
            if isinstance(source, Address):
                opened = open_address(source)
                self.folder.fingerprints[source.name] = fingerprint_of(opened)
            else:
                opened = source
            if isinstance(opened, bytes) and not has_frames(opened, self.runner.transform):
                self._run_images([opened], advance)
            else:
                self._run_video(opened, name, advance, is_last)
        except ZooError as error:
            if self.has_failed_writing:
                raise
            if isinstance(source, Address) and not isinstance(opened, bytes) and self._has_frames_to_come():
                # Only one video can stay unfinished, so the run stops here.
                raise ZooError(f"{error} The results so far are saved. Add --resume to continue.") from None
            self._submit(self._abandon_video, name, error)
        self._submit(self._finish_video, name)

    def _has_frames_to_come(self) -> bool:
        """Return whether a finite video has been written in part."""
        self._wait(0)
        progress = self.folder.journal.progress
        return progress.open_source is not None and not progress.is_open_source_live

    def _run_video(self, video: Any, name: Path | str, advance: Callable, is_last: bool) -> None:
        progress = self.folder.journal.progress
        last_live = progress.last_live.get(name) if isinstance(name, str) else None
        start = progress.open_frames * self.every
        may_hold_up_others = not is_last and self.duration == math.inf
        with closing(self.runner.frames(video, self.every, start, self.duration)) as frames:
            for result in self.runner.stream(_continuing(frames, last_live) if last_live else frames):
                if result._is_live and may_hold_up_others:
                    may_hold_up_others = False
                    advice = "Add --duration, or run a command for each."
                    warnings.warn(f"{name} is live, so the inputs after it may never start. {advice}", stacklevel=1)
                self._submit(self._write_frame, result, advance)
                self._wait(MAX_UNWRITTEN_LIVE if result._is_live else MAX_UNWRITTEN)
                if name in self.bad_videos:
                    break

    def _write_image(self, result: Result, advance: Callable) -> None:
        try:
            drawing = self.folder.write(result)
        except BadImageError as error:
            self._report(error)
            advance()
            return
        threshold = result._drawing_threshold
        summary = describe_counts(result.above(threshold).counts)
        destination = f" -> {drawing}" if drawing else ""
        print(printable(f"{origin_of(result)}: {summary} at a score of {threshold} or more{destination}"))
        advance()

    def _write_frame(self, result: Result, advance: Callable) -> None:
        if origin_of(result) in self.bad_videos:
            return
        try:
            self.folder.write(result)
        except BadImageError as error:
            self._abandon_video(origin_of(result), error)
        advance()

    def _abandon_video(self, video: Path | str, error: ZooError) -> None:
        """Report a video's first error. Its frames so far are kept, since the journal allows no gap among them."""
        if video not in self.bad_videos:
            self.bad_videos.add(video)
            self._report(error)

    def _finish_video(self, video: Path | str) -> None:
        progress = self.folder.journal.progress
        if progress.open_source is not None:
            drawing = progress.drawings[progress.open_source]
            frames = progress.open_frames
            self.folder.finish_video()
            destination = f" -> {self.folder.folder / drawing}" if drawing else ""
            others = " and those before it" if drawing.endswith(".jpg") and frames > 1 else ""
            print(printable(f"{video}: {plural(frames, 'frame')}{destination}{others}"))

    def _submit(self, write: Callable[..., None], *arguments: Any) -> None:
        """Queue a call for the writer thread."""

        def write_unless_failed() -> None:
            with self.write_lock:
                # After a failure of the disk nothing more is written, so that the journal stays true.
                if self.has_failed_writing or self.is_closed:
                    return
                try:
                    write(*arguments)
                except Exception:
                    self.has_failed_writing = True
                    raise

        self.unwritten.append(self.writer.submit(write_unless_failed))

    def _wait(self, max_count: int) -> None:
        """Wait until at most `max_count` writes are pending, and raise the error of any that failed."""
        while self.unwritten and (len(self.unwritten) > max_count or self.unwritten[0].done()):
            self.unwritten.popleft().result()

    def _report(self, error: ZooError) -> None:
        self.errors.append(str(error))
        print(f"error: {printable(error)}", file=sys.stderr)


def _continuing(frames: Iterator[Frame], last: Line) -> Iterator[Frame]:
    """Let a live source's numbers and times go on from an earlier run's `last` line, with the pause between them."""
    offset = None
    for frame in frames:
        if offset is None:
            pause = max(time.time() - last["live"]["clock"], 0.001)  # the clock may have been set back
            offset = Fraction(round(1000 * (last["live"]["time"] + pause)), 1000)
        yield replace(frame, number=last["frame"] + 1 + frame.number, time=offset + (frame.time or 0))


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, so that the files are closed cleanly."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
