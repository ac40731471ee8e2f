"""A real RTSP server, conda-forge's mediamtx, that listens on loopback alone."""

import socket
import subprocess
import threading
import traceback
from contextlib import contextmanager, suppress
from itertools import count, islice, pairwise
from pathlib import Path

import av
import pytest
import yaml
from clips import moving
from live_servers import reader_threads, wait_until
from support import ROOT

import zoo

pytestmark = pytest.mark.further_environment

MEDIAMTX = ROOT / ".peers/rtsp/bin/mediamtx"
PASSWORD = "s3cr3t@#!"


def is_listening(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def publish(url, is_playing, stop):
    with av.open(url, "w", "rtsp", container_options={"rtsp_transport": "tcp"}) as container:
        stream = container.add_stream("libx264", 25, {"tune": "zerolatency", "g": "5"}, width=160, height=120)
        images = [moving(number) for number in range(4)]
        for number in count():
            frame = av.VideoFrame.from_ndarray(images[number % 4], format="rgb24")
            frame.pts = number
            container.mux(stream.encode(frame))
            is_playing.set()
            if stop.wait(0.04):
                return


@contextmanager
def camera(port):
    """Run the server, with a stream at /door that needs a password to be read."""
    config = dict.fromkeys(("rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"), False)
    config |= {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "paths": {"door": {}}}
    config["authInternalUsers"] = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "admin", "pass": PASSWORD, "permissions": [{"action": "read"}]},
    ]
    Path("mediamtx.yml").write_text(yaml.safe_dump(config))
    is_playing, stop = threading.Event(), threading.Event()
    publisher = threading.Thread(target=publish, args=(f"rtsp://127.0.0.1:{port}/door", is_playing, stop))
    with subprocess.Popen([MEDIAMTX, "mediamtx.yml"]) as server:
        try:
            wait_until(lambda: server.poll() is not None or is_listening(port))
            assert server.poll() is None
            publisher.start()
            assert is_playing.wait(30)
            yield
            stop.set()
            publisher.join()
        finally:
            stop.set()
            server.kill()


def test_an_rtsp_camera_with_a_password_is_read_again_after_it_restarts(predictor):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/door"
    name = zoo.address_name(address)
    stream = predictor.stream(address, score_threshold=0.1)
    with camera(port):
        results = list(islice(stream, 3))
        with pytest.raises(zoo.ZooError, match=f"^rtsp://127.0.0.1:{port}#[0-9a-f]+: .*401 Unauthorized") as caught:
            next(predictor.stream(address.replace("!", "")))
    with camera(port), pytest.warns(UserWarning, match=f"^{name}: .*Reconnecting"):
        results += islice(stream, 3)
        stream.close()
    assert "s3cr3t" not in "".join(traceback.format_exception(caught.value))
    assert all(len(result) and result.address == name for result in results) and len(results) == 6
    assert all(first.frame < second.frame and first.time < second.time for first, second in pairwise(results))
    wait_until(lambda: not reader_threads())
