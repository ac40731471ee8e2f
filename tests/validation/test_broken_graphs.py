"""Validation must fail for each broken graph, and name the stage."""

import json
from itertools import combinations, product

import onnxruntime
import pytest
from broken_graphs import FAULTS
from small_graphs import PRESETS, saved, small_graph
from support import mini, refusal

import zoo
from zoo.export.onnx_presets import weights_of
from zoo.export.preset_choice import resolve_preset
from zoo.validation.report import Disagreement
from zoo.validation.validate import validate

PRECISIONS = ("fp32", "fp16", "int8")
QUICK = {
    "swapped_channels",
    "swapped_weights",
    "wrong_nms_threshold_for_proposals",
    "half_pixel_roi_align",
    "roi_align_reads_image_0",
    "scores_one_percent_low",
    "transposed_masks",
    "swapped_wrists",
    "padding_that_is_not_zero",
    "float64_inside",
}

pytestmark = pytest.mark.usefixtures("shared_references")


@pytest.fixture
def unoptimised_sessions(monkeypatch):
    """A case opens up to four sessions to run one batch, and optimising their graphs would take half of its time."""
    session = onnxruntime.InferenceSession
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda source, *_, **__: session(source, options))


@pytest.fixture(scope="module")
def validated():
    """Return a function that validates a file as an export does, which has the fp32 weights at hand."""
    weights = weights_of(small_graph()[0])
    return lambda path: validate(path, mini("maskkeypoint"), exact_weights=weights)


def presets_for(fault):
    spec = mini("maskkeypoint")._metadata.spec
    resolved = {name: resolve_preset(name, spec, "onnx", **choices) for name, choices in PRESETS.items()}
    return [name for name, preset in resolved.items() if fault.applies_to(preset)]


def pairwise():
    """Yield the fewest cases in which each fault meets each precision, and each preset that it applies to."""
    for number, (name, fault) in enumerate(FAULTS.items()):
        presets = presets_for(fault)
        for turn in range(max(len(presets), len(PRECISIONS))):
            yield name, presets[turn % len(presets)], PRECISIONS[(number + turn) % len(PRECISIONS)]


def case(name, preset, precision):
    marks = [pytest.mark.xdist_group(f"graphs {preset}")]
    if name not in QUICK or preset != "dynamic":
        marks.append(pytest.mark.full)
    return pytest.param(name, preset, precision, marks=marks)


def test_the_cases_hold_every_pair():
    everything = [(name, *rest) for name in FAULTS for rest in product(presets_for(FAULTS[name]), PRECISIONS)]
    chosen_pairs, all_pairs = (
        {pair for each in cases for pair in combinations(each, 2)} for cases in (pairwise(), everything)
    )
    assert chosen_pairs == all_pairs and FAULTS.keys() >= QUICK


@pytest.mark.parametrize(("name", "preset", "precision"), [case(*each) for each in pairwise()])
def test_a_broken_graph_fails_at_its_stage(unoptimised_sessions, validated, tmp_path, name, preset, precision):
    proto, contract = small_graph(preset, precision)
    FAULTS[name].apply(proto)
    with pytest.raises(Disagreement) as failure:
        validated(saved(proto, contract, tmp_path))
    print(failure.value)
    if FAULTS[name].stage:
        assert failure.value.facts.get("stage") == FAULTS[name].stage
    else:
        assert "in a batch of" in str(failure.value)
    assert "not valid ONNX" not in str(failure.value)


@pytest.mark.full
def test_an_unbroken_graph_passes_in_the_same_sessions(unoptimised_sessions, validated, tmp_path):
    assert validated(saved(*small_graph(precision="fp16"), tmp_path))["detections"] >= 30


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    "preset",
    # test_opsets.py and test_lower_precision.py pass the dynamic graphs.
    [pytest.param(each, marks=pytest.mark.xdist_group(f"graphs {each}")) for each in PRESETS if each != "dynamic"],
)
@pytest.mark.full
def test_the_same_graphs_pass_unbroken(tmp_path, preset, precision):
    report = validate(saved(*small_graph(preset, precision), tmp_path), mini("maskkeypoint"))
    assert report["detections"] >= 30


@pytest.mark.xdist_group("graphs dynamic")
def test_the_command_says_where_and_by_how_much_and_that_int8_boxes_are_shifted(tmp_path, capsys):
    proto, contract = small_graph("dynamic", "int8")
    FAULTS["shifted_boxes"].apply(proto)
    zoo.save_model(mini("maskkeypoint"), tmp_path / "model.safetensors")
    path = saved(proto, contract, tmp_path)
    message = refusal("validate", path, "--against", tmp_path / "model.safetensors", "--json")
    assert "for astronaut at 512x512, a box is off by" in message
    assert "the boxes are shifted by +5.0%" in message and "first stage that differs is the box head" in message
    facts = json.loads(capsys.readouterr().out)
    assert (facts["passed"], facts["stage"], facts["probe"]) == (False, "the box head", "astronaut at 512x512")
    assert facts["gap"] > 10
