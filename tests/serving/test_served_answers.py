"""What a server answers to good and bad uploads and queries."""

import base64
import io
import json
import struct
from dataclasses import replace
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import tifffile
from clips import write_clip
from PIL import Image, ImageFile
from pycocotools import mask as coco_masks
from served import FORM, encoded, form, in_thread
from support import ASTRONAUT, CAMERA, MINI, assert_holds_no_path, mini_file, photo, turned_photo

import zoo

pytestmark = pytest.mark.xdist_group("served_answers")

JPEG = ASTRONAUT.read_bytes()
PAGES = [photo(120, 160), photo(120, 160, CAMERA)]
TWO_PAGES = encoded(PAGES[0], "tiff", PAGES[1:])
LIMITS = {"max_megabytes": 2, "max_megapixels": 1, "max_bands": 6, "max_pages": 3}


@pytest.fixture(scope="module")
def predictor():
    return zoo.Predictor(mini_file(), threads=1)


@pytest.fixture(scope="module")
def client(predictor):
    with in_thread(predictor, **LIMITS) as client:
        yield client


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **{"photometric": "minisblack", "compression": "zlib"} | options)
    return file.getvalue()


def zeros(*shape, dtype=np.uint8):
    return np.zeros(shape, dtype)


def with_metadata(predictor, **changes):
    runner = predictor._runner
    runner.contract = replace(runner.contract, metadata=replace(runner.contract.metadata, **changes))
    return predictor


@pytest.mark.parametrize("content_type", [None, "image/jpeg", "application/x-www-form-urlencoded"])
def test_a_body_gets_the_predictors_result_whatever_its_content_type(client, predictor, content_type):
    answer = client.post(JPEG, headers={"Content-Type": content_type} if content_type else None)
    assert answer.json()["detections"] and answer.json() == predictor(JPEG).to_dict()


def test_a_chunked_upload_and_a_form_get_the_same_result_and_the_form_its_file_name(client, predictor):
    expected = predictor(JPEG).to_dict()
    assert client.post(iter([JPEG[:5], JPEG[5:]])).json() == expected
    body = form(('name="photo"; filename="../up/<b>Zoë.jpg"', JPEG))
    assert client.post(body, headers=FORM).json() == expected | {"file_name": "<b>Zoë.jpg"}


@pytest.mark.parametrize("format", ["png", "webp", "avif", "gif", "bmp", "jpeg2000", "ppm", "tiff"])
def test_each_format_is_read_as_the_predictor_reads_it(client, predictor, format):
    content = encoded(PAGES[0], format)
    expected = predictor(content).to_dict()
    assert expected["detections"] and client.post(content).json() == expected


def test_a_file_of_several_pages_gets_a_list(client, predictor):
    pages = client.post(TWO_PAGES).json()
    assert [page["frame"] for page in pages] == [0, 1] and all(page["detections"] for page in pages)
    for page, pixels in zip(pages, PAGES, strict=True):
        assert page["detections"] == predictor(pixels).to_dict()["detections"]
    assert client.post(TWO_PAGES, "format=png").refusal.startswith("422 The file has 2 pages")


def test_the_query_sets_the_threshold_down_to_the_models_own(client, predictor):
    weak = predictor(JPEG, score_threshold=0.05).to_dict()
    assert len(weak["detections"]) > len(predictor(JPEG))
    assert client.post(JPEG, "threshold=0.05").json()["detections"] == weak["detections"]
    assert client.post(JPEG, "threshold=1").json()["detections"] == []


def test_the_servers_own_threshold_and_tiles_hold_for_every_request():
    predictor = zoo.Predictor(mini_file(), score_threshold=0.3, tile=400, threads=1)
    with in_thread(predictor) as client:
        expected = predictor(JPEG).to_dict()["detections"]
        assert expected and client.post(JPEG).json()["detections"] == expected
        assert client.post(JPEG, "threshold=0.2").refusal.startswith("422 threshold must be 0.3 or more")


def test_classes_are_chosen_by_name_even_with_a_comma():
    predictor = zoo.Predictor(mini_file(), threads=1)
    labels = predictor._runner.contract.metadata.labels
    spec = predictor._runner.contract.metadata.spec
    names = replace(labels, names=(labels.names[0], "man, woman", "dog"), ids=(None, 1, 2))
    with_metadata(predictor, labels=names, spec=spec.override({"num_classes": 3}))
    with in_thread(predictor) as client:
        assert client.post(JPEG, "classes=dog").json()["detections"] == []
        assert client.post(JPEG, "classes=dog,dog&classes=man,+woman").json()["detections"][0]["name"] == "man, woman"


def test_masks_come_as_run_lengths_or_not_at_all(client, predictor):
    detection = client.post(JPEG, "masks=rle").json()["detections"][0]
    mask = predictor(JPEG).pasted_masks()[0]
    assert "polygons" not in detection and mask.any()
    assert np.array_equal(coco_masks.decode(detection["segmentation"]), mask)
    assert set(client.post(JPEG, "masks=none").json()["detections"][0]) == set(detection) - {"segmentation"}


def test_the_drawing_is_the_results_own(client, predictor):
    drawing = predictor(JPEG).draw()
    answer = client.post(JPEG, "format=png")
    assert answer.headers["Content-Type"] == "image/png"
    assert np.array_equal(Image.open(io.BytesIO(answer.content)), drawing)
    preview = base64.b64decode(client.post(JPEG, "preview=true").json()["preview"].partition(",")[2])
    assert preview == client.post(JPEG, "format=jpeg").content == encoded(np.array(drawing), "jpeg", quality=90)


def test_each_client_gets_its_own_images_warnings_and_overflow(predictor, monkeypatch):
    five_bands = tiff(PAGES[0][..., [0, 1, 2, 0, 1]], planarconfig="contig")
    with in_thread(predictor) as client:
        for _ in range(2):
            assert client.post(five_bands).json()["warnings"][0].startswith("An image has 5 bands")
        assert client.post(five_bands, "format=jpeg").headers["X-Warnings"].startswith("An image has 5 bands")
        assert "warnings" not in client.post(JPEG).json()
        monkeypatch.setattr(
            "zoo.inference.batch_runner.reached_bounds", lambda *_: frozenset({"box_detections_per_img"})
        )
        crowded = client.post(JPEG).json()
        assert crowded["overflow"] and "objects may be missing" in crowded["warnings"][0]


def test_a_model_of_bands_reads_pages_as_bands_and_refuses_a_photo():
    model = zoo.load_model(MINI["faster"], band_ranges=[[0, 4080]] * 3, channel_bands=[1, 2, 3], pixel_type="uint16")
    predictor = zoo.Predictor(model, runtime="torch")
    bands = tiff(PAGES[0].transpose(2, 0, 1).astype(np.uint16) * 16)
    with in_thread(predictor, max_pages=1) as client:
        answer = client.post(bands).json()
        assert answer["detections"] and answer["detections"] == predictor(bands).to_dict()["detections"]
        assert "422 The upload: the image has 3 bands of uint8, but" in client.post(JPEG).refusal


@pytest.mark.parametrize(
    ("query", "refusal"),
    [
        ("threshold=2", "422 threshold: Input should be less than or equal to 1."),
        ("threshold=nan", "422 threshold: "),
        ("threshold=0.01", "422 threshold must be 0.05 or more"),
        ("score_threshold=0.9", "422 Unknown parameter 'score_threshold'. Did you mean threshold?"),
        ("classes=persons", "422 Unknown class 'persons'. Did you mean person?"),
        ("masks=pixels", "422 masks: Input should be 'polygons', 'rle' or 'none'."),
    ],
)
def test_a_bad_query_is_named(client, query, refusal):
    assert client.post(JPEG, query).refusal.startswith(refusal)


FILE = 'name="file"; filename="a.jpg"'


@pytest.mark.parametrize(
    ("body", "headers", "refusal"),
    [
        (b"", None, "400 The request holds no image."),
        (str(ASTRONAUT).encode(), None, "415 This is not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", None, "415 This is not an image"),
        (JPEG[:9000], None, "422 The upload: the image is damaged or cut short"),
        (TWO_PAGES[:70_000], None, "422 The upload: "),
        (form((FILE, JPEG[:9000])), FORM, "422 a.jpg: the image is damaged"),
        (form((FILE, b"")), FORM, "400 The request holds no image."),
        (form((FILE, JPEG), (FILE, JPEG)), FORM, "400 The form cannot be read. Too many files."),
        (form((FILE, JPEG), ('name="threshold"', b"0.9")), FORM, "400 The form's field 'threshold' is not a file."),
        (form(), FORM, "400 The form "),
        (JPEG, FORM, "400 The form cannot be read."),
        (JPEG, {"Content-Type": "multipart/form-data"}, "400 The form cannot be read. Missing boundary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_is_named(client, body, headers, refusal):
    answer = client.post(body, headers=headers)
    assert answer.refusal.startswith(refusal)
    assert_holds_no_path(answer.content)


def test_a_video_is_refused_as_one(client, tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [0, 0.04])
    assert client.post(clip.read_bytes()).refusal.startswith("415 This is a video.")


def huge_bmp():
    content = encoded(zeros(8, 8), "bmp")
    return content[:18] + struct.pack("<ii", 50_000, 50_000) + content[26:]


def declaring(description):
    return tiff(zeros(8, 8), description=description, metadata=None, compression=None)


OME = (
    '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image><Pixels '
    'DimensionOrder="XYCZT" Type="uint8" SizeX="8" SizeY="8" SizeC="{}" SizeZ="1" SizeT="{}">{}</Pixels></Image></OME>'
)
OVER_THE_LIMITS = {
    "length": (lambda: bytes(20_000_000), "--max-megabytes"),
    "chunks": (lambda: iter([bytes(10**6)] * 20), "--max-megabytes"),
    "pixels": (lambda: encoded(zeros(1001, 1000)), "1,001,000 pixels"),
    "beyond Pillow": (huge_bmp, "--max-megapixels"),
    "later page": (lambda: encoded(zeros(8, 8), "tiff", [zeros(1001, 1000)]), "--max-megapixels"),
    "pages together": (lambda: tiff(zeros(2, 800, 800)), "1,280,000 pixels"),
    "pages": (lambda: tiff(zeros(5, 40, 40)), "5 pages"),
    "frames": (lambda: encoded(zeros(8, 8), "gif", [zeros(8, 8) + n for n in (60, 120, 180)]), "4 pages"),
    "planes": (lambda: tiff(zeros(60, 40, 40)), "over 3 pages"),
    "declared planes": (lambda: declaring(OME.format(1, 10**6, "<TiffData/>")), "over 3 pages"),
    "bands": (lambda: tiff(zeros(40, 40, 7), planarconfig="contig"), "7 bands"),
    "values": (lambda: tiff(zeros(3, 800, 800, dtype=float), planarconfig="separate"), "decodes to 15.36 MB"),
    "tile": (lambda: tiff(zeros(16, 16), tile=(3200, 3200)), "decodes to 10.24 MB"),
}


@pytest.mark.parametrize("case", OVER_THE_LIMITS)
def test_an_upload_over_a_limit_is_refused_before_it_is_decoded(client, case, monkeypatch):
    make, cause = OVER_THE_LIMITS[case]
    body = make()
    decoded = []
    monkeypatch.setattr(ImageFile.ImageFile, "load", decoded.append)
    monkeypatch.setattr("zoo.media.tiff.Tiff.page", decoded.append)
    refusal = client.post(body, headers={"Connection": "close"}).refusal
    assert refusal.startswith("413 ") and cause in refusal and not decoded


def test_a_file_that_an_upload_names_is_not_opened(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("other.tif").write_bytes(tiff(zeros(8, 8)))
    blocks = '<TiffData FirstC="0" IFD="0"/><TiffData FirstC="1" IFD="0"><UUID FileName="other.tif">b</UUID></TiffData>'
    Path("own.tif").write_bytes(declaring(OME.format(2, 1, blocks)))
    opened = []
    real_open = tifffile.FileHandle.__init__

    def spy(self, file, *arguments, **keywords):
        opened.append(str(file))
        real_open(self, file, *arguments, **keywords)

    monkeypatch.setattr(tifffile.FileHandle, "__init__", spy)
    assert client.post(Path("own.tif").read_bytes()).status == 200
    assert opened and not any("other.tif" in name for name in opened)


def test_info_tells_of_the_model_and_nothing_of_its_training_images():
    predictor = with_metadata(zoo.Predictor(mini_file(), threads=1), trained_on=frozenset({"0123abcd"}))
    with in_thread(predictor, max_pages=7) as client:
        answer = client.get("/info")
    info = answer.json()
    assert (info["classes"], info["outputs"], info["limits"]["max_pages"]) == (["person"], ["masks", "keypoints"], 7)
    assert info["threshold"] == predictor.score_threshold and b"0123abcd" not in answer.content
    assert_holds_no_path(answer.content)
    assert mini_file().parent.name.encode() not in answer.content


def test_every_answer_is_as_the_schema_says(client):
    schema = client.get("/openapi.json").json()
    posts = [(JPEG, ""), (JPEG, "masks=rle&preview=true"), (TWO_PAGES, ""), (JPEG, "format=png"), (JPEG, "format=jpeg")]
    posts += [(b"", ""), (b"text", ""), (JPEG, "threshold=x"), (huge_bmp(), "")]
    answers = [("/detect", "post", client.post(*each)) for each in posts]
    answers += [(path, "get", client.get(path)) for path in ("/info", "/health")]
    assert set(schema["paths"]) == {path for path, _, _ in answers}
    for path, method, answer in answers:
        declared = schema["paths"][path][method]["responses"][str(answer.status)]["content"]
        content_schema = declared[answer.headers["Content-Type"]]["schema"]
        if answer.headers["Content-Type"] == "application/json":
            assert content_schema
            jsonschema.validate(answer.json(), content_schema | {"components": schema["components"]})
    detect = schema["paths"]["/detect"]["post"]
    assert [each["name"] for each in detect["parameters"]] == ["threshold", "classes", "masks", "format", "preview"]
    assert "multipart/form-data" in detect["requestBody"]["content"] and "security" not in detect
    assert "HTTPValidationError" not in json.dumps(schema) and client.get("/docs").status == 404


def test_an_oriented_models_answer_has_rotated_boxes_as_the_schema_says():
    predictor = zoo.Predictor(mini_file("oriented"), threads=1)
    with in_thread(predictor) as client:
        detection = client.post(encoded(turned_photo(30), "png")).json()["detections"][0]
        schema = client.get("/openapi.json").json()["components"]["schemas"]["Detection"]
        assert client.get("/info").json()["outputs"] == ["rotated_boxes"]
    assert detection["rotated_box"] == pytest.approx(predictor(turned_photo(30)).rotated_boxes[0], abs=1e-3)
    jsonschema.validate(detection["rotated_box"], schema["properties"]["rotated_box"])
