"""A web server on loopback that behaves, and misbehaves, as cameras do."""

import base64
import io
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice

from clips import moving
from PIL import Image

PASSWORD = "s3cr3t/w#rd? p@ss"
TOKEN = "t0k3n"


@cache
def jpeg(number):
    """The frames of `moving` repeat after 40."""
    file = io.BytesIO()
    Image.fromarray(moving(number)).save(file, "JPEG", quality=95)
    return file.getvalue()


class Request(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        with suppress(ConnectionError):
            if path.startswith("/private") and not self._is_logged_in():
                self.send(b"", status=401, **{"WWW-Authenticate": 'Basic realm="camera"'})
                return
            self.number = self.server.requests[path]  # 0 asks what the address holds, and 1 is FFmpeg's first
            self.server.requests[path] += 1
            self.server.routes.get(path, lambda request: request.send(b"", status=404))(self)

    def _is_logged_in(self):
        return self.headers["Authorization"] == f"Basic {base64.b64encode(f'admin:{PASSWORD}'.encode()).decode()}"

    def send(self, content, kind="application/octet-stream", status=200, length=None, **headers):
        """Answer with `content`. A `length` of False states none."""
        self.send_response(status)
        stated = {} if length is False else {"Content-Length": str(length or len(content))}
        for name, value in ({"Content-Type": kind} | stated | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def send_frames(self, frames=None, then_stall=False, still=False):
        """Send Motion JPEG at about 100 frames a second, by default for ever."""
        self.send(b"", "multipart/x-mixed-replace; boundary=frame", length=False)
        for number in islice(count(), frames):
            content = jpeg(0 if still else number % 40)
            header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(content)}\r\n\r\n"
            self.wfile.write(header.encode() + content + b"\r\n")
            if self.server.closed.wait(0.01):
                return
        if then_stall:
            self.server.closed.wait()

    def log_message(self, *_):
        pass


@contextmanager
def web_server():
    """Yield a server whose `routes` map each path to a function of the `Request`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Request) as server:
        server.routes = {"/live": Request.send_frames, "/private/live": Request.send_frames}
        server.requests = Counter()
        server.closed = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.private_url = f"http://admin:{PASSWORD}@127.0.0.1:{server.server_port}/private"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.closed.set()
            server.shutdown()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def reader_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("reader of")]
