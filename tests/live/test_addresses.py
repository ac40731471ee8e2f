"""What names an address, what may be shown of it, and the images at addresses."""

import json
import pickle
import traceback
from pathlib import Path

import numpy as np
import pytest
import tifffile
from live_servers import TOKEN, jpeg
from support import ASTRONAUT, command, mini_file, photo, refusal

import zoo
from zoo.media.addresses import is_address, parse_address, stem_of_address
from zoo.media.connections import camera_input


@pytest.mark.parametrize(
    ("text", "name", "password", "stem"),
    [
        ("camera:0", "camera:0", None, "camera_0"),
        ("RTSP://admin:s3cr3t@door:554/main", "rtsp://door:554/main", "s3cr3t", "door_554_main"),
        ("rtsp://admin:s3@cr:3t@door/main", "rtsp://door/main", "s3@cr:3t", "door_main"),
        ("rtsp://admin:s3/cr#3t?@door", "rtsp://door", "s3/cr#3t?", "door"),
        ("rtsp://admin:s3%2Fcr3t@[::1]:554/a", "rtsp://[::1]:554/a", "s3/cr3t", "1_554_a"),
        ("rtsp://door/user=admin&password=s3cr3t.sdp", "rtsp://door/", None, "door"),
        ("http://door/video.cgi?user=admin&pwd=s3cr3t", "http://door/video.cgi", None, "video"),
        ("https://door/cat@2x.png#s3cr3t", "https://door/cat@2x.png", None, "cat_2x"),
        ("https://door/..%2F..%2F.a.png;s3cr3t", "https://door/..%2F..%2F.a.png", None, "a"),
    ],
)
def test_a_name_leaves_out_the_login_and_the_query(text, name, password, stem):
    address = parse_address(text)
    assert (address.name, address.login and address.login[1], stem_of_address(address.name)) == (name, password, stem)
    assert "s3" not in f"{address} {address!r}"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("rtsp://admin:123/s3cr3t@127.0.0.1:1/a", "ambiguous"),
        ("rtsp://admin:p@localhost/s3cr3t@127.0.0.1:1/a", "ambiguous"),
        ("rtsp://admin:s3cr3t", "missing"),
        ("ftp://admin:s3cr3t@127.0.0.1:1/a.jpg", "ftp:// cannot be read"),
        (Path("rtsp://admin:s3cr3t@127.0.0.1:1/a"), "not as a Path"),
    ],
)
def test_an_address_that_is_refused_is_not_quoted(predictor, source, cause):
    with pytest.raises(zoo.ZooError, match=cause) as caught:
        predictor([source])
    assert "s3cr3t" not in "".join(traceback.format_exception(caught.value))
    assert "s3cr3t" not in refusal("predict", mini_file("faster"), source)
    assert "s3cr3t" not in refusal("predict", source, mini_file("faster"))


@pytest.mark.parametrize(
    "arguments",
    [
        ["predict", "MODEL", "admin:s3cr3t@door/live"],
        ["predict", "MODEL", "'rtsp://admin:s3cr3t@door/live'"],
        ["predict", "MODEL", "a.mp4", "--count-line", "rtsp://admin:s3cr3t@door/live"],
        ["predict", "MODEL", "a.mp4", "--duration", "rtsp://admin:s3cr3t@door/live"],
        ["eval", "MODEL", "--data", "rtsp://admin:s3cr3t@door/live"],
        ["info", "rtsp://admin:s3cr3t@door/live"],
    ],
)
def test_an_address_in_the_wrong_place_is_quoted_without_its_password(arguments, capsys):
    with pytest.raises(SystemExit) as stop:
        command(*(mini_file("faster") if argument == "MODEL" else argument for argument in arguments))
    printed = f"{stop.value.code} {capsys.readouterr()}"
    assert "admin:***@" in printed and "s3cr3t" not in printed


def test_paths_and_revisions_are_not_taken_for_passwords():
    message = r"hf://me/cells@v1: C:\photos\cat@2x.png: not found"
    assert str(zoo.ZooError(message)) == message


def test_only_text_is_an_address(predictor, server):
    assert not any(map(is_address, ["camera.jpg", "./camera:0", Path("camera:0"), "C://photos", 0]))
    with pytest.raises(zoo.ZooError, match="not an image"):
        predictor(f"{server.url}/live".encode())
    assert not server.requests
    assert "write camera:0" in refusal("predict", mini_file("faster"), "0")


def test_each_system_names_a_camera_in_its_own_way():
    assert camera_input("2", "linux")[:2] == ("/dev/video2", "v4l2")
    assert camera_input("2", "darwin")[:2] == ("2:none", "avfoundation")
    assert camera_input("Webcam", "win32")[:2] == ("video=Webcam", "dshow")
    with pytest.raises(zoo.ZooError, match="Device Manager"):
        camera_input("0", "win32")


def test_an_images_address_gives_the_result_of_its_file(predictor, server):
    server.routes["/private/snapshot"] = lambda request: request.send(ASTRONAUT.read_bytes(), "image/jpeg")
    server.routes["/a.jpg"] = lambda request: request.send(ASTRONAUT.read_bytes())
    result, expected = predictor(f"{server.private_url}/snapshot?token={TOKEN}"), predictor(ASTRONAUT)
    assert len(result) and np.array_equal(result.boxes, expected.boxes) and np.array_equal(result.image, expected.image)
    assert result.address == result.to_dict()["file_name"] == f"{server.url}/private/snapshot"
    assert (result.path, result.frame) == (None, None)
    stored = pickle.dumps(result) + repr(result).encode()
    assert b"snapshot" in stored and b"s3cr3t" not in stored and TOKEN.encode() not in stored
    assert len(predictor(f"{server.url}/a.jpg")) == len(expected)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda request: request.send(b"", status=404), "answered 404 Not Found"),
        (lambda request: request.send(b"<p>", "text/html"), "a web page"),
        (lambda request: request.send(b"text"), "not an image"),
        (lambda request: request.send(b"", length=10**6), "over the limit of 0.1 MB"),
        (lambda request: request.send(bytes(10**6), length=False), "over the limit of 0.1 MB"),
        (lambda request: request.send(b"a", length=100), "cut short"),
        (lambda request: request.send(b"", status=302, Location=ASTRONAUT.as_uri()), "answered 302"),
        (lambda request: request.send(b"", status=302, Location=request.path), "answered 302"),
    ],
)
def test_a_bad_answer_is_named_without_secrets(predictor, server, monkeypatch, answer, cause):
    monkeypatch.setattr("zoo.media.web.MAX_DOWNLOAD_BYTES", 10**5)
    server.routes["/a.jpg"] = answer
    with pytest.raises(zoo.ZooError, match=f"^{server.url}/a.jpg: .*{cause}") as caught:
        predictor(f"{server.url}/a.jpg?token={TOKEN}")
    assert "t0k3n" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(("limit", "cause"), [("TIMEOUT", "nothing arrived"), ("MAX_DOWNLOAD_SECONDS", "within")])
def test_a_slow_download_ends(predictor, server, monkeypatch, limit, cause):
    def drip(request):
        request.send(b"", length=10**4)
        while not server.closed.wait(60 if limit == "TIMEOUT" else 0.01):
            request.wfile.write(b"a")

    monkeypatch.setattr(f"zoo.media.web.{limit}", 0.05)
    server.routes["/a.jpg"] = drip
    with pytest.raises(zoo.ZooError, match=cause):
        predictor(f"{server.url}/a.jpg")


def test_predict_writes_addresses_beside_files_and_resumes_by_their_content(server, capsys):
    tifffile.imwrite("pages.tif", np.stack([photo(120, 160)] * 2), photometric="rgb")
    server.routes["/pages.tif"] = lambda request: request.send(Path("pages.tif").read_bytes())
    server.routes["/a.jpg"] = lambda request: request.send(jpeg(int(request.path[-1])))
    Path("a.jpg").write_bytes(jpeg(3))
    arguments = ["predict", mini_file("faster"), "a.jpg", f"{server.url}/pages.tif", f"{server.url}/a.jpg?id=0"]
    options = ["--format", "coco,csv,geojson,voc", "--crops", "--resume"]
    command(*arguments, f"{server.url}/a.jpg?id=1", *options)
    assert {path.stem for path in Path("out").glob("*.jpg")} == {"a", "a_2", "a_3", "pages_000000", "pages_000001"}
    names = {row["file_name"] for row in json.loads(Path("out/results.json").read_text())}
    assert names == {"a.jpg", *(f"{server.url}/{name}" for name in ("pages.tif", "a.jpg", "a.jpg#2"))}
    capsys.readouterr()
    command(*arguments, f"{server.url}/a.jpg?id=2", *options)
    printed = capsys.readouterr()
    assert "running 1 changed" in printed.err and printed.out.count(server.url) == 1 and "a.jpg#2: 1 obj" in printed.out
