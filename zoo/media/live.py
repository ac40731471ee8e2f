"""Reading a camera or a stream in a thread that keeps only the newest frame, and connects again after a drop."""

import atexit
import math
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from typing import NamedTuple

from av.video.reformatter import VideoReformatter

from ..errors import ZooError
from ..text import plural
from .addresses import CAMERA
from .connections import Decoded, cause_of, decoded_frames
from .video import Frame, displayed_pixels
from .web import SAVE_IT_FIRST, Stream

RETRY_DELAYS: tuple[float, ...] = (0.5, 1, 2, 4, 8, 15, 30, 30)  # seconds; together, time for a camera to restart
STEADY_SECONDS = 10  # after frames for this long, the next drop is the first in a row again
MAX_SILENCE = 90  # seconds without a frame or a failure, for a camera's driver that obeys no timeout
CLOSING_SECONDS = 2  # a thread that waits on a stalled source takes longer, and ends at its timeout
TICK = Fraction(1, 1000)  # the resolution of a live frame's time
MP4_ADVICE = f"An MP4 whose index is at its end needs a server that supports range requests. {SAVE_IT_FIRST}"


class Received(NamedTuple):
    decoded: Decoded
    number: int
    time: Fraction


def stream_frames(stream: Stream, every: int = 1, start: int = 0, duration: float = math.inf) -> Iterator[Frame]:
    """Yield a live source's newest frame each time that one is asked for, or a finite video's frames in order.

    Args:
        stream: The source.
        every: The least difference between two frames' numbers.
        start: The lowest number to yield.
        duration: The seconds after the first frame at which to end.
    """
    name = stream.address.name
    converter = VideoReformatter()
    previous_time = None
    with closing(StreamReader(stream, every, start)) as reader:
        while received := reader.take(duration):
            decoded = received.decoded
            interval = decoded.duration * every
            if decoded.is_live and previous_time is not None:
                interval = received.time - previous_time  # the best guess at the time until the next
            previous_time = received.time
            pixels = displayed_pixels(decoded.frame, decoded.pixel_aspect, converter, name)
            yield Frame(pixels, None, received.number, received.time, interval, name, decoded.is_live)


class StreamReader:
    """A thread that decodes a stream, and the one frame that waits to be taken from it."""

    def __init__(self, stream: Stream, every: int, start: int) -> None:
        self.stream = stream
        self.every = every
        self.closed = threading.Event()
        self.changed = threading.Condition()  # guards the five below
        self.wanted = start  # the lowest number that the next frame to take may have
        self.newest: Received | None = None
        self.notes: list[str] = []
        self.failure: str | None = None
        self.has_ended = False

        self.count = 0  # of the frames from all connections
        self.began: float | None = None  # when a live source's first frame arrived
        self.last_time = -TICK
        self.has_recovered = False  # on the current connection
        self.thread = threading.Thread(target=self._run, name=f"reader of {stream.address}", daemon=True)
        self.thread.start()
        atexit.register(self.close)  # so that FFmpeg is not at work while Python shuts down

    def take(self, duration: float) -> Received | None:
        """Wait for a frame that has not been taken. Return None at the end of the video or of `duration`."""
        while True:
            time_left = math.inf if self.began is None else self.began + duration - time.monotonic()
            count = self.count
            with self.changed:
                has_news = self.changed.wait_for(self._has_news, min(time_left, MAX_SILENCE))
                received, self.newest = self.newest, None
                notes, self.notes = self.notes, []
                has_ended = self.has_ended
                if received:
                    self.wanted = received.number + self.every
                    self.changed.notify_all()
            for note in notes:
                warnings.warn(f"{self.stream.address}: {note}", stacklevel=1)
            if received:
                return received if float(received.time) < duration else None
            if has_ended and self.failure:
                raise ZooError(f"{self.stream.address}: {self.failure}")
            if has_ended or (not has_news and time_left <= MAX_SILENCE):
                return None
            if not has_news and self.count == count and self.stream.address.scheme == CAMERA:
                raise ZooError(f"{self.stream.address}: it has not answered for {MAX_SILENCE} seconds.")

    def close(self) -> None:
        atexit.unregister(self.close)
        self.closed.set()
        with self.changed:
            self.changed.notify_all()
        if threading.current_thread() is not self.thread:  # the garbage collector may run in any thread
            self.thread.join(CLOSING_SECONDS)

    def _has_news(self) -> bool:
        return bool(self.newest or self.notes or self.has_ended)

    def _run(self) -> None:
        failure = self._read_and_reconnect()
        with self.changed:
            self.failure = failure
            self.has_ended = True
            self.changed.notify_all()

    def _read_and_reconnect(self) -> str | None:
        """Read until the video ends or the reader is closed. If it has to give up, return why."""
        attempts = 0
        while cause := self._read_connection():
            if not self.count:  # a wrong address or password does not mend itself
                return f"{cause}. {MP4_ADVICE}" if self.stream.is_unseekable_mp4 else f"{cause}."
            if self.has_recovered:
                attempts = 0
            if attempts == len(RETRY_DELAYS):
                return f"{cause}. Gave up after {plural(attempts, 'attempt')} to reconnect."
            attempts += 1
            progress = f"after {plural(self.count, 'frame')}, attempt {attempts} of {len(RETRY_DELAYS)}"
            with self.changed:
                self.notes.append(f"{cause}. Reconnecting {progress}.")
                self.changed.notify_all()
            if self.closed.wait(RETRY_DELAYS[attempts - 1]):
                break
        return None

    def _read_connection(self) -> str | None:
        """Offer one connection's frames. Return the cause if it failed."""
        self.has_recovered = False
        first_arrival = None
        try:
            for position, decoded in enumerate(decoded_frames(self.stream, self.closed)):
                if decoded.is_live:
                    first_arrival = first_arrival or time.monotonic()
                    self.has_recovered = time.monotonic() - first_arrival >= STEADY_SECONDS
                    self._offer(decoded, self._arrival_time())
                elif position >= self.count:  # a finite video begins again on each connection
                    self.has_recovered = True
                    self._offer(decoded, decoded.time)
        except Exception as error:  # PyAV's errors share no other base with Python's own
            return None if self.closed.is_set() else cause_of(error)
        return None if self.count else "none of its frames can be decoded"

    def _arrival_time(self) -> Fraction:
        """Return the seconds since the first frame. Timestamps would not do: they restart, and Motion JPEG has none."""
        now = time.monotonic()
        if self.began is None:
            self.began = now
        self.last_time = max(round((now - self.began) / TICK) * TICK, self.last_time + TICK)
        return self.last_time

    def _offer(self, decoded: Decoded, seconds: Fraction) -> None:
        """Put a frame in place of the one that waits. For a finite video, wait until it is taken."""
        with self.changed:
            if self.count >= self.wanted:
                self.newest = Received(decoded, self.count, seconds)
                self.changed.notify_all()
            self.count += 1
            if not decoded.is_live:
                self.changed.wait_for(lambda: self.newest is None or self.closed.is_set())
