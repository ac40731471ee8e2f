"""Servers of `rcnn-zoo serve` on a free port of loopback, in a thread or in a process, and a client for them."""

import http.client
import io
import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from typing import NamedTuple

from PIL import Image

from zoo.serving.access import Access
from zoo.serving.limits import Limits
from zoo.serving.server import Server, listen

PATIENCE = 60  # seconds after which a test that would hang fails
FORM = {"Content-Type": "multipart/form-data; boundary=boundary"}


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    content: bytes

    def json(self):
        return json.loads(self.content)

    @property
    def refusal(self):
        return f"{self.status} {self.json()['detail']}"


class Client(NamedTuple):
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def get(self, path, headers=None):
        with closing(self._connection()) as connection:
            connection.request("GET", path, headers=headers or {})
            return answer_on(connection)

    def post(self, body, query="", headers=None):
        with closing(self.send(body, query, headers)) as connection:
            return answer_on(connection)

    def send(self, body, query="", headers=None):
        """Send a request, and return the connection on which its answer will come."""
        connection = self._connection()
        connection.request("POST", f"/detect?{query}", body, headers or {})
        return connection

    def wait_for_requests(self, count):
        wait_until(lambda: self.get("/health").json()["requests"] == count)

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)


def answer_on(connection):
    response = connection.getresponse()
    return Answer(response.status, response.headers, response.read())


def wait_until(is_true):
    deadline = time.monotonic() + PATIENCE
    while not is_true():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def encoded(pixels, format="png", pages=(), **options):
    file = io.BytesIO()
    if pages:
        options |= {"save_all": True, "append_images": list(map(Image.fromarray, pages))}
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def form(*parts):
    """Return a multipart body. Each part is its parameters, such as 'name="file"', and its content."""
    start = b"--boundary\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n"
    return b"".join(start % (names.encode(), content) for names, content in parts) + b"--boundary--\r\n"


@contextmanager
def in_thread(predictor, access=None, **limits):
    server = Server(predictor, Limits(**limits), access or Access())
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield Client(listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join(PATIENCE)
    assert not thread.is_alive()


@contextmanager
def in_process(*arguments, env=None, stderr=None):
    """Run the command where torch cannot be imported. Yield its process, its client and the line that it printed."""
    code = "import sys; sys.modules.update(torch=None, torchvision=None); from zoo.cli import main; main()"
    command = [sys.executable, "-c", code, "serve", *map(str, arguments), "--port", "0"]
    env = {key: value for key, value in os.environ.items() if key != "RCNN_ZOO_TOKEN"} | (env or {})
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=env) as process:
        try:
            line = process.stdout.readline()
            yield process, Client(int(line.rpartition(":")[2])), line
        finally:
            process.kill()
