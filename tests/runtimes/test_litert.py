"""Writing and running .tflite files."""

import pytest
from checks import FEW, SIZE, assert_opens_everywhere, export_nano, export_oriented
from recordings import write_checkpoint
from support import ASTRONAUT, BOTH, LITE, python
from twins import REDUCED

import zoo

pytestmark = pytest.mark.full
pytest.importorskip("litert_torch", reason="needs the extra litert-torch, as in `make test-runtimes`")


def test_a_file_with_both_heads_validates_and_opens_everywhere(tmp_path, capsys):
    model = zoo.create_model(BOTH, **FEW)
    assert zoo.export_model(model, tmp_path / "a.tflite", size=SIZE)["runtime"] == "litert"
    assert_opens_everywhere(tmp_path / "a.tflite", model, "litert", capsys)
    code = "import sys, zoo; print(zoo.Predictor(sys.argv[1])(sys.argv[2]).scores[0])"
    assert float(python(code, tmp_path / "a.tflite", ASTRONAUT, without=["torch"])) > 0.8


@pytest.mark.parametrize(("precision", "most_bytes"), [("fp16", 32e6), ("int8", 18e6)])
def test_a_lower_precision_is_smaller_and_judged(precision, most_bytes, tmp_path):
    model = zoo.create_model(LITE["mask"], **FEW)
    report = zoo.export_model(model, tmp_path / "a.tflite", size=SIZE, precision=precision, tunable=precision == "fp16")
    assert 0.8 < report["means"]["box_iou"] < 1 and (tmp_path / "a.tflite").stat().st_size < most_bytes


def test_an_imported_cascade_that_finds_nothing_is_compared_without_its_threshold(tmp_path):
    model = zoo.load_model(write_checkpoint("detectron2/cascade", tmp_path), box_score_thresh=1.0, **REDUCED)
    report = zoo.export_model(model, tmp_path / "a.tflite", size=(200, 260))
    assert report["detections"] >= 10 and "detects nothing" in report["warnings"][0]


def test_rotated_boxes_validate(tmp_path):
    report = export_oriented(tmp_path / "a.tflite")
    assert report["passed"] and report["detections"] >= 10 and "corner" in report["largest_gaps"]


def test_the_nano_model_validates(tmp_path):
    report = export_nano(tmp_path / "a.tflite")
    assert report["passed"] and report["detections"] >= 10
