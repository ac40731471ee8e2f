"""Predictor runs only a graph that passed, and a report claims only what was checked."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from small_graphs import saved, small_graph
from support import ASTRONAUT, LITE, MINI_BOTH, command, mini, mini_file, photo, refusal, unfiltered

import zoo
from zoo.export.model_files import write_model_file
from zoo.graph.cpu import rewrite
from zoo.graph.onnx_files import read_onnx, write_onnx
from zoo.registry.spec import Spec
from zoo.resolving.resolve import resolve
from zoo.validation.validate import validate

pytestmark = [pytest.mark.xdist_group("graphs dynamic"), pytest.mark.usefixtures("shared_references")]


@pytest.fixture(autouse=True)
def lite_models_are_rewritten(monkeypatch, tmp_path):
    """They stand in for the wide ones, which are slow."""
    mini_file()  # other tests share it, so it must not be built in this one's cache
    monkeypatch.setattr(Spec, "is_wide", True)
    monkeypatch.setenv("RCNN_ZOO_CACHE", str(tmp_path / "cache"))


def runs_rewritten(path, monkeypatch):
    sizes = []
    session = onnxruntime.InferenceSession

    def counted(source, *arguments):
        sizes.append(len(onnx.load(source).graph.node))
        return session(source, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(onnxruntime, "InferenceSession", counted)
        assert len(zoo.Predictor(path)(photo()).above(0.5)) == 1
    return sizes != [len(onnx.load(path).graph.node)]


def break_the_rewriting(monkeypatch):
    pooled = rewrite.pooled

    def halved(build, *arguments):
        table = pooled(build, *arguments)
        return table._replace(rows=build.add("Mul", table.rows, np.float32(0.5)))

    monkeypatch.setattr(rewrite, "pooled", halved)


def validated_file(folder):
    proto, contract = small_graph()
    path = saved(proto, contract, folder)
    report = validate(path, mini("maskkeypoint"), with_cpu_graph=True)
    write_onnx(proto, replace(contract, validation=report), path)
    return path, report


@pytest.mark.full
def test_the_quicker_graph_runs_where_it_passed_and_only_as_it_passed(tmp_path, monkeypatch):
    path, report = validated_file(tmp_path)
    assert report["cpu_graph"]["compared_with"] == "eager" and runs_rewritten(path, monkeypatch)
    break_the_rewriting(monkeypatch)
    assert not runs_rewritten(path, monkeypatch)
    assert "in the graph that Predictor rewrites it into" in refusal("validate", path, "--against", MINI_BOTH)


@pytest.mark.full
def test_a_file_whose_quicker_graph_fails_runs_as_it_is_written(brief_validation, tmp_path, monkeypatch):
    break_the_rewriting(monkeypatch)
    path, report = validated_file(tmp_path)
    assert report["cpu_graph"]["passed"] is False and not runs_rewritten(path, monkeypatch)


def test_a_file_exported_earlier_runs_as_it_is_written(tmp_path, monkeypatch):
    assert not runs_rewritten(saved(*small_graph(), tmp_path), monkeypatch)


@pytest.mark.full
@pytest.mark.parametrize("is_broken", [False, True])
def test_a_filled_file_has_its_quicker_graph_compared_without_torch(tmp_path, monkeypatch, is_broken):
    if is_broken:
        break_the_rewriting(monkeypatch)
    write_model_file(resolve(MINI_BOTH), tmp_path / "a.onnx", "onnx")
    assert runs_rewritten(tmp_path / "a.onnx", monkeypatch) != is_broken


@pytest.mark.full
def test_a_filled_file_claims_nothing_of_another_runs_results(tmp_path, capsys):
    command("download", LITE["faster"], "--set", "min_size=200", "-o", tmp_path)
    path = tmp_path / f"{LITE['faster']}.onnx"
    proto, contract = read_onnx(path)
    stored = json.loads(proto.metadata_props[0].value)["validation"]
    assert stored["passed"] is None and not {"largest_gaps", "detections", "batches"} & set(stored)

    as_5fcd05b_wrote_it = {"passed": True, "runtime": "onnxruntime", "detections": 54, "other_weights": True}
    write_onnx(proto, replace(contract, validation=as_5fcd05b_wrote_it | {"warnings": []}), path)
    predictor = unfiltered(path)
    assert predictor.metadata["validation"]["passed"] is None and len(predictor(ASTRONAUT))
    command("info", path)
    assert "Not compared with its model" in capsys.readouterr().out
