"""The rate and the memory of `rcnn-zoo serve` with 16 clients, and its memory over many good and bad requests.

python benchmarks/serving.py load [WIDTHxHEIGHT [ROUNDS [MODEL]]]
python benchmarks/serving.py soak [MODEL [OPTIONS OF SERVE]]
"""

import http.client
import io
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from printing import print_table

import zoo

MODEL = "maskrcnn_resnet18_fpn_lite"
PHOTOS = sorted((Path(zoo.__file__).parent / "validation/photos").glob("*.jpg"))
CLIENTS = 16
REQUESTS = 32  # in each round
REST_SECONDS = 0.3  # for the script's threads to stop spinning, which would slow the model alone
SOAK_REQUESTS = 5000
SOAK_READINGS = 10
FORM = {"Content-Type": "multipart/form-data; boundary=boundary"}


class Service:
    """A running server."""

    def __init__(self, process: subprocess.Popen) -> None:
        self.folder = Path(f"/proc/{process.pid}")
        self.address = "127.0.0.1", int(process.stdout.readline().rpartition(":")[2])

    def megabytes(self, key: str) -> float:
        """Return the resident memory now, for VmRSS, or its peak, for VmHWM."""
        return int(re.findall(rf"{key}:\s*(\d+)", (self.folder / "status").read_text())[0]) / 1000

    def post(self, body: bytes, query: str = "", headers: dict[str, str] | None = None) -> tuple[int, bytes]:
        with closing(http.client.HTTPConnection(*self.address)) as connection:
            connection.request("POST", f"/detect?{query}", body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()

    def abandon(self, body: bytes, length: int) -> None:
        """Send a body, or the start of one, and leave without the answer."""
        with socket.create_connection(self.address) as connection:
            connection.sendall(
                b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length + body
            )

    def seconds_for(self, bodies: list[bytes], clients: int) -> float:
        began = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            answers = list(pool.map(self.post, bodies))
        seconds = time.perf_counter() - began
        assert all(status == 200 and b'"box"' in content for status, content in answers)
        return seconds


@contextmanager
def serving(model: str, *options: str) -> Iterator[Service]:
    command = [sys.executable, "-m", "zoo", "serve", model, "--port", "0", *options]
    env = {key: value for key, value in os.environ.items() if not key.startswith(("MALLOC_", "RCNN_ZOO_TOKEN"))}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=env) as process:
        try:
            yield Service(process)
        finally:
            process.terminate()


def encoded(image: Image.Image, format: str = "jpeg", **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def photos(size: tuple[int, int]) -> list[Image.Image]:
    return [Image.open(path).convert("RGB").resize(size) for path in PHOTOS]


def seconds_in_loop(call: Callable, inputs: list) -> float:
    began = time.perf_counter()
    for each in inputs:
        call(each)
    return time.perf_counter() - began


def load(size: str = "640x480", rounds: str = "3", model: str = MODEL) -> None:
    """The model on decoded images, a script that does all of the server's work, and the server take turns."""
    width, height = map(int, size.split("x"))
    files = [encoded(photo, quality=90) for photo in photos((width, height))]
    arrays = [np.array(Image.open(io.BytesIO(file))) for file in files]
    order = [number % len(files) for number in range(REQUESTS)]
    bodies = [files[index] for index in order]
    predictor = zoo.Predictor(model)
    seconds_in_loop(predictor, arrays)
    alone = scripted = served = 0.0
    with serving(model) as service:
        service.seconds_for(bodies[: REQUESTS // 2], clients=1)
        memory_for_one = service.megabytes("VmHWM")
        for _ in range(int(rounds)):
            alone += seconds_in_loop(predictor, [arrays[index] for index in order])
            served += service.seconds_for(bodies, CLIENTS)
            scripted += seconds_in_loop(lambda file: json.dumps(predictor(file).to_dict()), bodies)
            time.sleep(REST_SECONDS)
        memory_for_all = service.megabytes("VmHWM")
    rates = [f"{int(rounds) * REQUESTS / seconds:.2f}" for seconds in (alone, scripted, served)]
    header = ["JPEG", "The model alone", "A script", f"{CLIENTS} clients", "Share of the model's"]
    print_table("Images a second", header, [[size, *rates, f"{alone / served:.0%}"]])
    memory = [f"{memory_for_one:.0f}", f"{memory_for_all:.0f}", f"{memory_for_all / memory_for_one:.2f}"]
    print_table("The server's peak MB", ["1 client", f"{CLIENTS} clients", "Ratio"], [memory])


def mixed_requests() -> list[tuple[int | None, tuple]]:
    """Return the status that each request must get, with the arguments of `post`, or None with those of `abandon`."""
    first, second = photos((640, 480))[:2]
    jpeg = encoded(first)
    form = b'--boundary\r\nContent-Disposition: form-data; name="file"; filename="a.jpg"\r\n\r\n%b\r\n--boundary--\r\n'
    large_bmp = encoded(first.resize((1280, 960)), "bmp")
    return [
        (200, (jpeg,)),
        (400, (b"",)),
        (200, (form % encoded(second.resize((500, 700))), "masks=rle", FORM)),
        (415, (b"photo.jpg",)),
        (200, (encoded(second, "png"), "format=jpeg")),
        (422, (large_bmp[:-100_000],)),
        (200, (encoded(first, "tiff", save_all=True, append_images=[second.copy()]), "preview=true")),
        (413, (encoded(Image.new("1", (12_000, 12_000)), "png"),)),
        (200, (large_bmp, "threshold=0.9&classes=person")),
        (422, (jpeg, "classes=unicorn")),
        (400, (jpeg, "", FORM)),
        (None, (jpeg[:1000], len(jpeg))),
        (None, (jpeg, len(jpeg))),
    ]


def soak(model: str = MODEL, *options: str) -> None:
    requests = mixed_requests()
    count = SOAK_REQUESTS // SOAK_READINGS
    statuses: Counter[str] = Counter()
    rows = []
    with serving(model, *options) as service, ThreadPoolExecutor(CLIENTS) as pool:

        def send(number: int) -> str:
            expected, arguments = requests[number % len(requests)]
            if expected is None:
                service.abandon(*arguments)
                return "abandoned"
            status, content = service.post(*arguments)
            assert status == expected, content[:300]
            return str(status)

        for sent in range(count, SOAK_REQUESTS + 1, count):
            statuses.update(pool.map(send, range(sent - count, sent)))
            service.post(*requests[0][1])  # which ends after all that were abandoned
            open_files = len(list((service.folder / "fd").iterdir()))
            rows.append([sent, f"{service.megabytes('VmRSS'):.0f}", f"{service.megabytes('VmHWM'):.0f}", open_files])
    print_table(f"Answers: {dict(sorted(statuses.items()))}", ["Requests", "MB", "Peak MB", "Open files"], rows)


if __name__ == "__main__":
    {"load": load, "soak": soak}[sys.argv[1]](*sys.argv[2:])
