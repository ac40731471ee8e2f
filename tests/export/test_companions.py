"""What is written beside an export: the class names, and a folder for Triton."""

import json
from dataclasses import replace

import pytest
from support import MINI, mini_file, refusal

import zoo
from zoo.earlier import FileGuard
from zoo.export.sidecars import write_sidecars
from zoo.export.triton import write_triton_folder
from zoo.formats import read_contract


def contract_with(name="person", **choices):
    contract = read_contract(mini_file())
    labels = replace(contract.metadata.labels, names=("background", name))
    return replace(
        contract, metadata=replace(contract.metadata, labels=labels), preset=replace(contract.preset, **choices)
    )


def test_each_label_keeps_its_line_whatever_its_name_holds(tmp_path):
    write_sidecars(FileGuard(tmp_path), tmp_path / "a.onnx", contract_with('café\n"2"'))
    assert (tmp_path / "a.onnx.labels.txt").read_text("utf-8").splitlines() == ["background", 'café "2"']
    about = json.loads((tmp_path / "a.onnx.json").read_bytes())
    assert about["names"][1] == 'café\n"2"' and 0 < about["recommended_threshold"] < 1
    assert about["inputs"] == {"images": {"type": "uint8", "shape": ["batch", "height", "width", 3]}}


def test_mmdeploys_names_start_at_the_first_class(tmp_path):
    write_sidecars(FileGuard(tmp_path), tmp_path / "a.onnx", contract_with(interface="mmdeploy"))
    assert (tmp_path / "a.onnx.labels.txt").read_text() == "person\n"


def test_a_second_export_is_tritons_next_version_and_an_edited_configuration_is_kept(tmp_path):
    write_triton_folder(FileGuard(tmp_path, overwrite=True), mini_file(), contract_with())
    configuration = (tmp_path / "config.pbtxt").read_text()
    assert 'input { name: "images" data_type: TYPE_UINT8 dims: [-1, -1, 3] }' in configuration
    assert '"num_detections" data_type: TYPE_INT64 dims: [1] reshape { shape: [] }' in configuration
    (tmp_path / "config.pbtxt").write_text("mine")
    write_triton_folder(FileGuard(tmp_path, overwrite=True), mini_file(), contract_with(batch=1))
    assert "max_batch_size: 0" in (tmp_path / "config.pbtxt").read_text()
    assert (tmp_path / "earlier/1/config.pbtxt").read_text() == "mine"
    assert {(tmp_path / version / "model.onnx").read_bytes() for version in "12"} == {mini_file().read_bytes()}


@pytest.mark.parametrize(("options", "cause"), [(["a.pt"], "by .onnx"), (["a.onnx", "--tunable"], "--tunable")])
def test_what_triton_cannot_serve_is_refused(options, cause):
    assert cause in refusal("export", MINI["faster"], "--triton", "models/people", "-o", *options)


@pytest.mark.full
def test_an_earlier_exports_names_never_stay_beside_a_new_file(tmp_path, brief_validation):
    path = tmp_path / "a.pt"
    zoo.export_model(zoo.create_model(MINI["faster"]), path, sidecar=True)
    zoo.export_model(zoo.create_model(MINI["faster"], label_names=["walker"]), path)
    assert (tmp_path / "a.pt.labels.txt").read_text().split()[1:] == ["walker"]
