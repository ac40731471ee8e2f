"""Running a model over files, while another thread draws and writes."""

import math
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from ..errors import ZooError
from ..inference.batch_runner import BatchRunner
from ..inference.result import Result
from ..inference.result_arrays import describe_counts
from ..media.images import count_pages
from ..media.sources import has_frames
from ..media.video import count_frames, is_video
from ..text import plural, printable
from .bad_images import BadImageError
from .output_folder import OutputFolder
from .progress_line import progress_line

MAX_UNWRITTEN = 8
LARGE_IMAGE_PIXELS = 20_000_000  # after a larger image, the next is not read until it is written


class FileRun:
    def __init__(self, runner: BatchRunner, folder: OutputFolder, every: int) -> None:
        self.runner = runner
        self.folder = folder
        self.every = every
        self.errors: list[str] = []  # both threads add to it
        self.bad_videos: set[Path] = set()
        self.writer = ThreadPoolExecutor(1)
        self.unwritten: deque[Future] = deque()
        self.has_failed_writing = False
        self.is_closed = False
        self.write_lock = threading.Lock()

    @property
    def failures(self) -> int:
        return len(self.errors)

    def run(self, sources: list[Path]) -> None:
        sources = [source for source in sources if self._can_be_written(source)]
        videos = {source for source in sources if has_frames(source, self.runner.transform)}
        total = len(sources) - len(videos) + sum(map(self._count_frames, videos))
        total -= self.folder.journal.progress.open_frames
        unit = "frame" if videos else "image"
        try:
            with _stopping_on_sigterm(), progress_line(total, unit) as advance, self.writer:
                for are_videos, group in groupby(sources, videos.__contains__):
                    run_group = self._run_videos if are_videos else self._run_images
                    run_group(list(group), advance)
                self._wait(0)
        finally:
            # A second Ctrl-C cuts short the wait for the writer thread, which must not append to a finished CSV file.
            self.is_closed = True
            with self.write_lock:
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

    def _run_images(self, images: list[Path], advance: Callable) -> None:
        for result in self.runner.stream(images, self._report):
            self._submit(self._write_image, result, advance)
            self._wait(0 if math.prod(result.image_size) > LARGE_IMAGE_PIXELS else MAX_UNWRITTEN)

    def _run_videos(self, videos: list[Path], advance: Callable) -> None:
        for video in videos:
            self._wait(0)
            start = self.folder.journal.progress.open_frames * self.every
            try:
                for result in self.runner.stream(self.runner.frames(video, self.every, start)):
                    self._submit(self._write_frame, result, advance)
                    self._wait(MAX_UNWRITTEN)
                    if video in self.bad_videos:
                        break
            except ZooError as error:
                if self.has_failed_writing:
                    raise
                self._submit(self._abandon_video, video, error)
            self._submit(self._finish_video, video)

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
        print(printable(f"{result.path}: {summary} at a score of {threshold} or more{destination}"))
        advance()

    def _write_frame(self, result: Result, advance: Callable) -> None:
        assert result.path is not None
        if result.path in self.bad_videos:
            return
        try:
            self.folder.write(result)
        except BadImageError as error:
            self._abandon_video(result.path, error)
        advance()

    def _abandon_video(self, video: Path, error: ZooError) -> None:
        """Report a video's first error. Its frames so far are kept, since the journal allows no gap among them."""
        if video not in self.bad_videos:
            self.bad_videos.add(video)
            self._report(error)

    def _finish_video(self, video: Path) -> None:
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
