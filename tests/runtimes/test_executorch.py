"""Writing and running .pte files."""

import pytest
from checks import FEW, SIZE, assert_opens_everywhere, export_nano, export_oriented
from support import BOTH

import zoo

pytestmark = pytest.mark.full
pytest.importorskip("executorch", reason="needs the extra executorch, as in `make test-runtimes`")


def test_a_file_with_both_heads_validates_and_opens_everywhere(tmp_path, capsys):
    model = zoo.create_model(BOTH, **FEW)
    assert zoo.export_model(model, tmp_path / "a.pte", size=SIZE)["runtime"] == "executorch"
    assert b"XnnpackBackend" in (tmp_path / "a.pte").read_bytes()
    assert_opens_everywhere(tmp_path / "a.pte", model, "executorch", capsys)


def test_rotated_boxes_validate(tmp_path):
    report = export_oriented(tmp_path / "a.pte")
    assert report["passed"] and report["detections"] >= 10 and "corner" in report["largest_gaps"]


def test_the_nano_model_validates(tmp_path):
    report = export_nano(tmp_path / "a.pte")
    assert report["passed"] and report["detections"] >= 10
