"""Formats' backends: finding them, and telling their files apart."""

import importlib
import sys

import pytest
from support import LITE, MINI, arrays, assert_agree, command, photo, refusal, unfiltered

import zoo
from zoo import formats
from zoo.resolving.resolve import resolve

NEW_FORMAT = '''
"""A line that names the format, a line with the description, and then an ONNX graph."""

import onnxruntime

from ..graph.contract import Contract
from ..inference.file_engine import FileEngine
from ._backend import Backend


class ToyEngine(FileEngine):
    title = "Toy"

    def __init__(self, path, contract, options):
        super().__init__(path, contract, options)
        self.session = onnxruntime.InferenceSession(path.read_bytes().split(b"\\n", 2)[2])

    def run(self, names, inputs):
        return dict(zip(names, self.session.run(names, dict(inputs))))


class Toy(Backend):
    name = "toy"
    suffix = ".toy"
    options = ("tunable",)
    runtimes = {"toybox": ToyEngine}

    def recognises(self, path, start):
        return start.startswith(b"TOY\\n")

    def read_contract(self, path):
        with path.open("rb") as file:
            file.readline()
            return Contract.from_json(file.readline(), path)

    def write(self, source, contract, path):
        source.write_onnx(contract, path)
        path.write_bytes(b"\\n".join([b"TOY", contract.to_json().encode(), path.read_bytes()]))


BACKEND = Toy()
'''


@pytest.fixture
def toy_format(tmp_path, monkeypatch):
    (tmp_path / "formats").mkdir()
    (tmp_path / "formats/toy.py").write_text(NEW_FORMAT)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path / "formats")])
    importlib.invalidate_caches()
    yield
    sys.modules.pop("zoo.formats.toy", None)


@pytest.mark.full
def test_a_format_in_one_file_is_exported_validated_described_and_run(toy_format, tmp_path, capsys):
    path = tmp_path / "a.toy"
    model = resolve(MINI["faster"], min_size=128, max_size=160)
    report = zoo.export_model(model, path, samples=[photo(120, 160)])
    assert report["passed"] and report["runtime"] == "toybox" and report["detections"] >= 5
    command("info", path)
    assert f"Validated in toybox: {report['detections']} detections" in capsys.readouterr().out
    found, expected = unfiltered(path)(photo()), unfiltered(model, runtime="torch")(photo())
    assert_agree(arrays(found), arrays(expected))


def test_refusals_follow_from_what_a_new_format_declares(toy_format, tmp_path):
    export = ["export", LITE["faster"], "-o", tmp_path / "a.toy"]
    assert refusal(*export, "--precision", "fp16") == (
        "error: precision=fp16 is not supported by .toy, which accepts only fp32. It is supported by .onnx and .tflite."
    )
    assert "bgr=True is not supported by .toy. It is supported by .onnx, .pt, " in refusal(*export, "--bgr")
    assert ".pt2, .toy, " in refusal("export", LITE["faster"], "-o", tmp_path / "a.engine")
    with pytest.raises(zoo.ZooError, match=r"toybox runs \.toy files"):
        zoo.Predictor(LITE["faster"], runtime="toybox")


@pytest.mark.parametrize(
    ("start", "format"),
    [
        (b"\x08\x0a\x12\x07pytorch", "onnx"),
        (b"\x08\x01\0\0\0\0\0\0{", "safetensors"),
        (b"\x08\0\0\0TFL3", "tflite"),
        (b"\x80\0\0\0ET12", "pte"),
        (b"\x80\x02}q", "pickle"),
    ],
)
def test_formats_whose_first_byte_is_the_same_are_told_apart(start, format, tmp_path):
    (tmp_path / "a.bin").write_bytes(start)
    assert formats.format_of(tmp_path / "a.bin") == format
