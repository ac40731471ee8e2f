"""One connection to a camera or a stream through PyAV, with timeouts and only the protocols that it needs."""

import errno
import ssl
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import av
import av.logging

from ..errors import ZooError
from . import web
from .addresses import CAMERA, RTSP_SCHEMES
from .video import FORMATS, is_cut_short, with_times
from .web import USER_AGENT, Stream

# Without `file` among the protocols, neither a playlist nor a redirect can name a local file.
WEB_OPTIONS = {
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,crypto",
    "format_whitelist": f"{FORMATS},mpjpeg,hls,aac",
    "live_start_index": "-1",  # a playlist's newest segment
}
# Over UDP, a lost packet smears every frame up to the next key frame.
RTSP_OPTIONS = {"protocol_whitelist": "rtsp,rtsps,tcp,tls", "rtsp_transport": "tcp", "allowed_media_types": "video"}
CAMERA_POLL_SECONDS = 0.005
MAX_PLAYLIST_PAUSE = Fraction(1)  # seconds; a longer one is a jump in the timestamps


class Decoded(NamedTuple):
    """A frame that is not converted to RGB yet, since most of a live source's frames are never used."""

    frame: Any
    pixel_aspect: Fraction | None
    time: Fraction  # by the timestamps, since the connection's first frame
    duration: Fraction
    is_live: bool


def decoded_frames(stream: Stream, closed: threading.Event) -> Iterator[Decoded]:
    """Connect, and yield frames until a finite video ends or `closed` is set. Any other end raises an error."""
    # If a program has turned FFmpeg's log on, that would show the whole URL.
    with av.logging.Capture() as log, _open(stream) as container:
        if not container.streams.video:
            raise ZooError("it holds no video stream")
        video = container.streams.video[0]
        is_live = _is_live(stream, container)
        is_playlist = container.format.name == "hls"
        frames = with_times(_frames(container, video, stream, closed), video)
        if is_live and is_playlist:
            frames = _paced(frames, closed)
        end = Fraction(0)
        for frame, start, duration in frames:
            log.clear()
            end = start + duration
            yield Decoded(frame, video.sample_aspect_ratio, start, duration, is_live)
        has_checked_length = stream.has_length and not is_playlist  # FFmpeg raises an error if bytes are missing
        if is_live or (not has_checked_length and is_cut_short(container, video, end)):
            raise ZooError("the stream broke off")


def cause_of(error: Exception) -> str:
    """Describe why a connection ended, without the error's own text, which quotes the URL."""
    if isinstance(error, ZooError):
        return str(error)
    if isinstance(error, av.ExitError | TimeoutError):
        return f"no frame arrived for {web.TIMEOUT} seconds"
    if isinstance(error, av.InvalidDataError):
        return "it sent nothing that can be read as video"
    return getattr(error, "strerror", None) or type(error).__name__


def camera_input(device: str, platform: str = sys.platform) -> tuple[str, str, dict[str, str]]:
    """Return FFmpeg's name, format and options for a camera."""
    if platform == "darwin":
        return f"{device}:none", "avfoundation", {"framerate": "30"}  # most cameras refuse the default of 29.97
    if platform != "win32":
        return f"/dev/video{device}" if device.isdecimal() else device, "v4l2", {}
    if device.isdecimal():
        raise ZooError('on Windows, give the name that Device Manager shows, as in "camera:Integrated Webcam"')
    return f"video={device}", "dshow", {}


def _open(stream: Stream) -> Any:
    address = stream.address
    format: str | None
    if address.scheme == CAMERA:
        name, format, options = camera_input(address.location)
    elif address.scheme in RTSP_SCHEMES:
        name, format, options = address.url_with_login(), "rtsp", RTSP_OPTIONS | _network_options()
    else:
        format = "mpjpeg" if stream.is_multipart else None
        name, options = address.url_with_login(), WEB_OPTIONS | _network_options()
    if not stream.has_length:
        options = options | {"fpsprobesize": "0"}  # the frames would grow old while their rate is measured
    return av.open(name, format=format, container_options=options, timeout=web.TIMEOUT, metadata_errors="ignore")


def _network_options() -> dict[str, str]:
    """Return the options that make FFmpeg check a certificate as Python does. By default it accepts any."""
    options = {"user_agent": USER_AGENT, "tls_verify": "1"}
    if certificates := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = certificates
    return options


def _is_live(stream: Stream, container: Any) -> bool:
    """Return whether nothing states where the video ends: neither the server, a playlist nor the file's header."""
    if container.format.name == "hls":
        return not container.duration
    has_index = "mp4" in container.format.name and container.streams.video[0].frames > 0
    has_duration = "matroska" in container.format.name and bool(container.duration)
    return stream.is_multipart or not (stream.has_length or has_index or has_duration)


def _frames(container: Any, video: Any, stream: Stream, closed: threading.Event) -> Iterator[Any]:
    """Yield the frames, skipping damaged packets. A stream whose sound goes on without them has stalled too."""
    last_arrival = time.monotonic()
    for packet in _packets(container, stream.has_length):
        if closed.is_set():
            return
        if time.monotonic() - last_arrival > web.TIMEOUT:
            raise TimeoutError
        if packet is None or packet.stream.index != video.index:
            continue
        if stream.address.scheme == CAMERA:
            # A raw frame would point into the driver's buffer, which goes when the device is closed.
            packet = av.Packet(bytes(packet))
        frames: list[Any] = []
        with suppress(av.FFmpegError):
            frames = video.codec_context.decode(packet)
        for frame in frames:
            yield frame
            last_arrival = time.monotonic()
    with suppress(av.FFmpegError):  # the decoder is usually empty already
        yield from video.codec_context.decode(None)


def _packets(container: Any, has_length: bool) -> Iterator[Any]:
    """Yield every stream's packets, and None whenever a camera that does not wait for its next one has none."""
    while True:
        try:
            yield from container.demux()
            return
        except BlockingIOError:
            time.sleep(CAMERA_POLL_SECONDS)
            yield None
        except OSError as error:
            if has_length or error.errno != errno.EIO:
                raise
            return  # a server that states no length ends its answer by closing the connection


def _paced(
    frames: Iterator[tuple[Any, Fraction, Fraction]], closed: threading.Event
) -> Iterator[tuple[Any, Fraction, Fraction]]:
    """Yield each frame when a player would show it. A playlist's frames arrive seconds at a time."""
    due = time.monotonic()
    previous = Fraction(0)
    for frame, start, duration in frames:
        due += float(min(start - previous, MAX_PLAYLIST_PAUSE))
        previous = start
        closed.wait(due - time.monotonic())
        yield frame, start, duration
