"""How a server treats many clients, slow ones and vanished ones, and who may use it."""

import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pytest
from served import PATIENCE, answer_on, encoded, in_process, in_thread, wait_until
from support import ASTRONAUT, ROOT, assert_holds_no_path, mini_file, photo, refusal
from threadpoolctl import ThreadpoolController, threadpool_info

import zoo
from zoo.serving.access import Access, host_names
from zoo.serving.job import Job
from zoo.serving.limits import Limits
from zoo.serving.server import Server

JPEG = ASTRONAUT.read_bytes()
TOKEN = "open-sesame"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class HeldEngine:
    """An engine whose calls wait for `go`. It records each image's width as the call starts."""

    def __init__(self, engine):
        self.engine, self.contract = engine, engine.contract
        self.go = threading.Event()
        self.widths = []

    def __call__(self, inputs):
        self.widths.append(inputs["images"].shape[2])
        assert self.go.wait(PATIENCE)
        return self.engine(inputs)


@pytest.fixture
def predictor():
    return zoo.Predictor(mini_file("faster"), threads=1)


@pytest.fixture
def held(predictor):
    predictor._runner.engine = HeldEngine(predictor._runner.engine)
    return predictor._runner.engine


def line_up(client, widths):
    """Send a request for each width, each after the one before it has its place."""
    connections = []
    for count, width in enumerate(widths, 1):
        connections.append(client.send(encoded(photo(120, width), "jpeg")))
        client.wait_for_requests(count)
    return connections


def test_requests_run_in_order_with_two_decoded_and_a_full_queue_gets_503(predictor, held, monkeypatch):
    decoded = []
    decode = Job.decode
    monkeypatch.setattr(Job, "decode", lambda job: decoded.append(decode(job)))
    widths = [160, 140, 170, 130, 150]
    with in_thread(predictor, max_requests=5) as client:
        connections = line_up(client, widths)
        wait_until(lambda: held.widths and len(decoded) >= 2)
        full = client.post(bytes(10_000_000), headers={"Connection": "close"})
        assert full.refusal.startswith("503 The queue is full") and int(full.headers["Retry-After"]) >= 1
        assert (held.widths, len(decoded)) == (widths[:1], 2)
        held.go.set()
        answers = [answer_on(connection).json() for connection in connections]
        assert held.widths == widths == [answer["width"] for answer in answers]
        assert all(answer["detections"] for answer in answers)
        client.wait_for_requests(0)


def test_a_client_that_leaves_gives_up_its_place_and_is_not_run(predictor, held):
    with in_thread(predictor) as client:
        running, decoded, waiting, staying = line_up(client, [160, 140, 170, 130])
        wait_until(lambda: held.widths)
        for connection in (running, waiting, decoded):
            connection.close()
        client.wait_for_requests(2)  # the running one keeps its place until the model is done
        held.go.set()
        assert answer_on(staying).json()["detections"] and held.widths == [160, 130]
        client.wait_for_requests(0)


def test_a_stalled_upload_delays_no_other(predictor):
    with in_thread(predictor) as client:
        with closing(client.send(JPEG[:100], headers={"Content-Length": len(JPEG)})):
            client.wait_for_requests(1)
            assert client.post(JPEG).json()["detections"]
        client.wait_for_requests(0)


def test_clients_that_stall_in_sending_or_in_reading_lose_their_places(predictor, monkeypatch):
    monkeypatch.setattr(Job, "encode", lambda job: job.answer.write(bytes(30_000_000)))  # more than sockets buffer
    with in_thread(predictor, timeout=0.3) as client:
        stalled = client.post(JPEG[:100], headers={"Content-Length": len(JPEG)})
        assert stalled.refusal.startswith("408 The upload took over")
        with closing(client.send(encoded(photo(60, 80), "jpeg"))) as connection:
            response = connection.getresponse()
            client.wait_for_requests(0)
            assert response.status == 200
            with pytest.raises(Exception, match=r"IncompleteRead|reset|closed"):
                response.read()


def test_a_failure_of_the_model_names_no_path_and_spoils_no_later_request(predictor, held):
    def fail(_):
        raise RuntimeError(f"{ROOT}/model.onnx is out of memory")

    held.go.set()
    with in_thread(predictor, max_requests=1) as client:
        working, held.engine = held.engine, fail
        answer = client.post(JPEG)
        assert answer.refusal.startswith("500 The server failed")
        assert_holds_no_path(answer.content)
        held.engine = working
        assert client.post(JPEG).json()["detections"]


def test_numpys_threads_leave_the_cores_to_the_model(predictor, monkeypatch):
    paths = [each["filepath"] for each in threadpool_info() if "numpy" in each["filepath"]]
    if not paths:
        pytest.skip("this NumPy brings no BLAS of its own")
    blas = ThreadpoolController().select(filepath=paths)
    while_serving = []
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: while_serving.extend(blas.info()))
    with blas.limit(limits=2):
        Server(predictor, Limits(), Access()).run()
    assert {each["num_threads"] for each in while_serving} == {1}


def test_the_token_guards_the_model_and_not_the_health_or_the_page(predictor):
    with in_thread(predictor, Access(TOKEN)) as client:
        for wrong in (
            {},
            {"Authorization": f"Bearer {TOKEN}x"},
            {"Authorization": "Bearer é"},
            {"Authorization": TOKEN},
        ):
            assert client.get("/info", wrong).status == 401
            answer = client.post(JPEG, "threshold=x", wrong)
            assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert client.post(JPEG, headers=BEARER).json()["detections"] and client.get("/info", BEARER).status == 200
        for path in ("/", "/health", "/openapi.json"):
            answer = client.get(path)
            assert answer.status == 200 and b"person" not in answer.content
        paths = answer.json()["paths"]
        assert paths["/detect"]["post"]["security"] and "security" not in paths["/health"]["get"]


@pytest.mark.parametrize("is_local", [True, False])
def test_other_sites_are_kept_out(predictor, is_local):
    access = Access(is_local=is_local, allowed_hosts=host_names(["https://Proxy.test:8443"]))
    with in_thread(predictor, access) as client:
        for origin in ("http://other.test", "null", "http://127.0.0.1:1"):
            assert client.post(JPEG, headers={"Origin": origin}).refusal.startswith("403 Pages of other sites")
        for host in ("other.test", "127.0.0.1.other.test", "[bad"):
            assert client.get("/info", {"Host": host}).status == (403 if is_local else 200)
        allowed = [{"Origin": client.url}, {"Origin": "https://proxy.test"}]
        allowed += [{"Host": host} for host in ("localhost:9", "[::1]:9", "proxy.test")]
        assert [client.get("/info", headers).status for headers in allowed] == [200] * 5


def test_the_command_refuses_bad_options_before_it_loads_the_model(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} of 127.0.0.1 is in use" in refusal("serve", "no-model", "--port", port)
    assert "--port must be" in refusal("serve", "no-model", "--port", 70_000)
    assert "--max-megapixels must be" in refusal("serve", "no-model", "--port", 0, "--max-megapixels", 500)
    assert "--allow-host *" in refusal("serve", "no-model", "--port", 0, "--allow-host", "*")
    monkeypatch.setenv("RCNN_ZOO_TOKEN", "")
    assert "RCNN_ZOO_TOKEN must be" in refusal("serve", "no-model", "--port", 0)
    monkeypatch.setattr("zoo.errors.installed", lambda module: module != "uvicorn")
    assert "needs uvicorn: install 'rcnn-zoo[serve]'" in refusal("serve", "no-model", "--port", 0)


@pytest.mark.full
@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_without_torch_a_stopped_server_finishes_what_it_accepted_and_logs_no_token(stop):
    env = {"RCNN_ZOO_TOKEN": f"{TOKEN}\n"}
    options = ["--threads", 1, "--threshold", 0.4]
    with in_process(mini_file(), *options, env=env, stderr=subprocess.PIPE) as (process, client, _):
        assert client.post(JPEG, f"token={TOKEN}").status == 401
        assert client.get("/info", BEARER).json()["min_threshold"] == 0.4
        connections = [client.send(JPEG[:100], headers=BEARER | {"Content-Length": len(JPEG)}) for _ in range(4)]
        client.wait_for_requests(4)
        process.send_signal(stop)
        wait_until(lambda: not client.is_listening())
        for connection in connections:
            connection.send(JPEG[100:])
        boxes = [answer_on(connection).json()["detections"][0]["box"] for connection in connections]
        assert np.ptp(boxes, axis=0).max() == 0
        _, log = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0 and log.count("POST /detect 200") == 4
    assert TOKEN not in log and "Traceback" not in log
