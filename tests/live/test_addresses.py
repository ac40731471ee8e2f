"""What names an address, what may be shown of it, and the images at addresses."""

import json
import os
import pickle
import re
import shutil
import traceback
from pathlib import Path

import numpy as np
import pytest
import tifffile
from live_servers import TOKEN, jpeg
from support import ASTRONAUT, command, mini_file, photo, refusal

import zoo
from zoo.errors import without_url_paths
from zoo.media import address_digests
from zoo.media.addresses import is_address, parse_address, stem_of_address
from zoo.media.connections import camera_input


@pytest.mark.parametrize(
    ("text", "origin", "password", "stem"),
    [
        ("RTSP://admin:s3cr3t@door:554/main", "rtsp://door:554", "s3cr3t", "door_554"),
        ("rtsp://admin:s3@cr:3t@door/main", "rtsp://door", "s3@cr:3t", "door"),
        ("rtsp://admin:s3/cr#3t?@door", "rtsp://door", "s3/cr#3t?", "door"),
        ("rtsp://admin:s3%2Fcr3t@[::1]:554/a", "rtsp://[::1]:554", "s3/cr3t", "1_554"),
        ("rtsp://door/user=admin&password=s3cr3t.sdp", "rtsp://door", None, "door"),
        ("rtsps://door:7441/s3cr3t", "rtsps://door:7441", None, "door_7441"),
        ("http://door/video.cgi?user=admin&pwd=s3cr3t", "http://door", None, "door"),
        ("https://door/file/bot1:s3cr3t/photos/file.jpg", "https://door", None, "door"),
        ("https://door/live/s3cr3t.m3u8", "https://door", None, "door"),
        ("https://door/s3cr3t.jpg", "https://door", None, "door"),
        ("https://door/cat@2x.png#s3cr3t", "https://door", None, "door"),
        ("https://door/..%2F..%2F.a.png;s3cr3t", "https://door", None, "door"),
    ],
)
def test_a_name_holds_only_the_scheme_the_host_and_a_digest(text, origin, password, stem):
    address = parse_address(text)
    shown, digest = zoo.address_name(text).split("#")
    assert shown == origin and re.fullmatch("[0-9a-f]{16}", digest)
    assert (address.login and address.login[1], stem_of_address(address.name)) == (password, f"{stem}_{digest}")
    assert "s3" not in f"{address} {address!r}"


def test_a_camera_is_its_own_name_and_a_path_has_none():
    assert (zoo.address_name("camera:0"), stem_of_address("camera:0")) == ("camera:0", "camera_0")
    with pytest.raises(zoo.ZooError, match="begins with camera:"):
        zoo.address_name("photo.jpg")


def test_addresses_that_differ_in_any_part_have_different_names():
    forms = ["http://door/{}/a.jpg", "http://door/a.jpg?id={}", "http://{}:a@door/a.jpg", "http://a:{}@door/a.jpg"]
    assert len({zoo.address_name(form.format(number)) for form in forms for number in range(500)}) == 2000


def test_a_digest_can_be_made_again_only_with_the_users_key(monkeypatch):
    def name_with(cache):
        monkeypatch.setenv("RCNN_ZOO_CACHE", cache)
        address_digests._key.cache_clear()  # as in a new process
        return zoo.address_name("http://door/video.cgi?pwd=1234")

    name = name_with("mine")
    assert name == name_with("mine") != name_with("theirs")
    assert os.name == "nt" or Path("mine/addresses.key").stat().st_mode & 0o077 == 0
    shutil.copy("mine/addresses.key", "theirs")
    assert name_with("theirs") == name
    for cache in ("mine", "theirs"):
        Path(cache, "addresses.key").write_bytes(b"")
    assert name_with("mine") != name_with("theirs")
    Path("file").touch()
    with pytest.warns(UserWarning, match="other names in each run"):
        assert name_with("file/cache") == zoo.address_name("http://door/video.cgi?pwd=1234")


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
        ["predict", "MODEL", f"'rtsp://admin:s3cr3t@door/{TOKEN}'"],
        ["predict", "MODEL", "a.mp4", "--count-line", f"rtsp://admin:s3cr3t@door/{TOKEN}"],
        ["predict", "MODEL", "a.mp4", "--duration", f"rtsp://admin:s3cr3t@door/{TOKEN}"],
        ["eval", "MODEL", "--data", f"rtsp://admin:s3cr3t@door/{TOKEN}"],
        ["info", f"https://admin:s3cr3t@door/{TOKEN}"],
    ],
)
def test_an_address_in_the_wrong_place_is_quoted_without_its_password_and_path(arguments, capsys):
    with pytest.raises(SystemExit) as stop:
        command(*(mini_file("faster") if argument == "MODEL" else argument for argument in arguments))
    printed = f"{stop.value.code} {capsys.readouterr()}"
    assert "admin:***@" in printed and "s3cr3t" not in printed and TOKEN not in printed


def test_a_mistyped_address_is_quoted_without_its_path(predictor):
    with pytest.raises(zoo.ZooError, match="door") as caught:
        predictor(f"'https://door/{TOKEN}/a.jpg'")
    assert TOKEN not in str(caught.value)


def test_a_url_that_the_user_did_not_give_is_quoted_whole():
    message = "https://models/a.pth cannot be reached."
    assert without_url_paths(message, given=f"predict a https://door/{TOKEN}") == message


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
    address = f"{server.private_url}/snapshot?token={TOKEN}"
    result, expected = predictor(address), predictor(ASTRONAUT)
    assert len(result) and np.array_equal(result.boxes, expected.boxes) and np.array_equal(result.image, expected.image)
    assert result.address == result.to_dict()["file_name"] == zoo.address_name(address)
    assert (result.path, result.frame) == (None, None)
    stored = pickle.dumps(result) + repr(result).encode()
    assert b"snapshot" not in stored and b"s3cr3t" not in stored and TOKEN.encode() not in stored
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
    server.routes[f"/{TOKEN}/a.jpg"] = answer
    address = f"{server.url}/{TOKEN}/a.jpg?token={TOKEN}"
    with pytest.raises(zoo.ZooError, match=f"^{zoo.address_name(address)}: .*{cause}") as caught:
        predictor(address)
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


def file_names():
    return [row["file_name"] for row in json.loads(Path("out/results.json").read_text())]


def test_predict_writes_addresses_beside_files_and_keeps_their_paths_out_of_everything(server, capsys):
    tifffile.imwrite("pages.tif", np.stack([photo(120, 160)] * 2), photometric="rgb")
    server.routes[f"/{TOKEN}/pages.tif"] = lambda request: request.send(Path("pages.tif").read_bytes())
    server.routes[f"/{TOKEN}.jpg"] = lambda request: request.send(jpeg(int(request.path[-1])), "image/jpeg")
    server.routes["/moved"] = lambda request: request.send(b"", status=302, Location=f"/{TOKEN}.jpg?id=1")
    Path("a.jpg").write_bytes(jpeg(3))
    addresses = [f"{server.url}/{path}" for path in (f"{TOKEN}/pages.tif", f"{TOKEN}.jpg?id=0", "moved")]
    command("predict", mini_file("faster"), "a.jpg", *addresses, "--format", "coco,csv,geojson,voc", "--crops")
    names = list(map(zoo.address_name, addresses))
    pages, *images = map(stem_of_address, names)
    assert {path.stem for path in Path("out").glob("*.jpg")} == {"a", *images, f"{pages}_000000", f"{pages}_000001"}
    assert set(file_names()) == {"a.jpg", *names} and TOKEN not in "".join(capsys.readouterr())
    for path in filter(Path.is_file, Path("out").rglob("*")):
        assert TOKEN.encode() not in path.read_bytes() + bytes(path)


def test_resuming_knows_an_image_by_its_content_also_under_a_new_token(server, capsys):
    contents = {"1": jpeg(1), "2": jpeg(2), "3": jpeg(3)}
    server.routes["/a.jpg"] = lambda request: request.send(contents[request.path[-1]])

    def resume(token, ids):
        addresses = [f"{server.url}/a.jpg?token={token}&id={number}" for number in ids]
        command("predict", mini_file("faster"), *addresses, "--threshold", 0.5, "--resume")
        return list(map(zoo.address_name, addresses))

    first = resume("old", "12")
    assert file_names() == first
    second = resume("new", "321")
    assert file_names() == [*first, second[0]] and "recognised 2 inputs" in capsys.readouterr().err
    contents["1"] = jpeg(4)
    resume("new", "321")
    assert file_names() == [first[1], second[0], second[2]] and "running 1 changed" in capsys.readouterr().err
