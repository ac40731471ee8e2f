"""Validation must fail for each broken graph, and name the stage."""

import json

import pytest
from broken_graphs import FAULTS
from small_graphs import PRESETS, saved, small_graph
from support import refusal, small

import zoo
from zoo.export.preset_choice import resolve_preset
from zoo.validation.reference import Reference
from zoo.validation.report import Disagreement
from zoo.validation.validate import validate

IN_CI = {
    ("swapped_channels", "dynamic", "fp32"),
    ("swapped_weights", "dynamic", "fp16"),
    ("wrong_nms_threshold_for_proposals", "dynamic", "fp32"),
    ("half_pixel_roi_align", "dynamic", "int8"),
    ("roi_align_reads_image_0", "dynamic", "int8"),
    ("best_detection_dropped", "dynamic", "fp32"),
    ("transposed_masks", "dynamic", "fp16"),
    ("swapped_wrists", "dynamic", "fp32"),
    ("padding_that_is_not_zero", "dynamic", "fp32"),
    ("float64_inside", "dynamic", "fp32"),
    ("top_k_without_padding", "dynamic", "fp32"),
}
RESULTS = {}


def matrix():
    spec = small("maskkeypoint")._card.spec
    for preset, choices in PRESETS.items():
        chosen = resolve_preset(preset, spec, "onnx", **choices)
        for precision in ("fp32", "fp16", "int8"):
            for name in (name for name, fault in FAULTS.items() if fault.applies_to(chosen)):
                marks = [pytest.mark.xdist_group(f"graphs {preset}")]
                if (name, preset, precision) not in IN_CI:
                    marks.append(pytest.mark.full)
                yield pytest.param(name, preset, precision, marks=marks)


@pytest.fixture(autouse=True)
def one_reference(monkeypatch):
    """The model is the same in all these tests, so its result for each probe and nudge is worked out once."""
    call = Reference.__call__

    def remembered(self, probe, thresholds, nudge=None):
        key = str(probe), *thresholds.values(), nudge
        if key not in RESULTS:
            RESULTS[key] = call(self, probe, thresholds, nudge)
        return RESULTS[key]

    monkeypatch.setattr(Reference, "__call__", remembered)


@pytest.mark.parametrize(("name", "preset", "precision"), list(matrix()))
def test_a_broken_graph_fails_at_its_stage(tmp_path, name, preset, precision):
    proto, contract = small_graph(preset, precision)
    FAULTS[name].apply(proto)
    with pytest.raises(Disagreement) as failure:
        validate(saved(proto, contract, tmp_path), small("maskkeypoint"))
    print(failure.value)
    if FAULTS[name].stage:
        assert failure.value.facts.get("stage") == FAULTS[name].stage
    else:
        assert "in a batch of" in str(failure.value)
    assert "not valid ONNX" not in str(failure.value)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize(
    "preset",
    [pytest.param(each, marks=[pytest.mark.full, pytest.mark.xdist_group(f"graphs {each}")]) for each in PRESETS],
)
def test_the_same_graphs_pass_unbroken(tmp_path, preset, precision):
    report = validate(saved(*small_graph(preset, precision), tmp_path), small("maskkeypoint"))
    assert report["detections"] >= 30


@pytest.mark.xdist_group("graphs dynamic")
def test_the_command_says_where_and_by_how_much_and_that_int8_boxes_are_shifted(tmp_path, capsys):
    proto, contract = small_graph("dynamic", "int8")
    FAULTS["shifted_boxes"].apply(proto)
    zoo.save_model(small("maskkeypoint"), tmp_path / "model.safetensors")
    path = saved(proto, contract, tmp_path)
    message = refusal("validate", path, "--against", tmp_path / "model.safetensors", "--json")
    assert "for astronaut at 512x512, a box is off by" in message
    assert "the boxes are shifted by +5.0%" in message and "first stage that differs is the box head" in message
    facts = json.loads(capsys.readouterr().out)
    assert (facts["passed"], facts["stage"], facts["probe"]) == (False, "the box head", "astronaut at 512x512")
    assert facts["gap"] > 10
