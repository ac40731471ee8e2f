"""The search, on a made-up model whose best choice is known, and the command on real photos."""

import math
from dataclasses import replace

import pytest
from made_files import coco
from PIL import Image
from script_runs import write_people
from shapes import write_shapes
from support import ASTRONAUT, MINI, command, refusal

import zoo
import zoo.tuning.run
from zoo.data import load_dataset
from zoo.resolving.resolve import resolve
from zoo.tuning.candidates import Candidates
from zoo.tuning.search import Choice, Trial, search, within

STEPS = {"proposals": (0.5, 0.25), "size": (0.8, 0.6, 0.4), "precision": ("int8",), "runtime": ("openvino",)}


def made_up(choice, penalty_for_both=0.0):
    loss = {1: 0, 0.8: 0.004, 0.6: 0.03}[choice.size] + {1: 0, 0.5: 0.001, 0.25: 0.008}[choice.proposals]
    seconds = choice.size**2 * (0.8 + 0.2 * choice.proposals) * (1.1 if choice.runtime == "openvino" else 1)
    if choice.precision == "int8":
        loss += 0.003 + (penalty_for_both if choice.size < 1 else 0)
        seconds /= 2
    return Trial(choice, seconds, {"bbox": 0.5, "segm": 0.4 - loss})


def test_the_quickest_combination_within_the_loss_is_found():
    trials = search(made_up, STEPS, 0.01)  # which would fail on the size after one that lost too much
    assert within(trials, 0.01)[0].choice == Choice(size=0.8, proposals=0.5, precision="int8")


def test_a_choice_at_another_size_gets_a_threshold_of_its_own(tmp_path):
    model = resolve(MINI["faster"])
    metadata = replace(model.metadata, recommended_threshold=0.999, trained_on=frozenset(["0"]), original_settings={})
    candidates = Candidates(replace(model, metadata=metadata), [], tmp_path, 1)
    photo = {"file_name": ASTRONAUT.name, "width": 512, "height": 512}
    labels = coco(tmp_path / "a.json", [{"bbox": [15, 12, 355, 498]}], [{"id": 1, "name": "person"}], [photo])
    dataset = load_dataset(labels, images=ASTRONAUT.parent)
    for choice in (Choice(), Choice(size=0.87)):
        candidates.measure(choice, dataset.records, dataset.labels)
    assert candidates.model_for(Choice()).metadata.recommended_threshold == 0.999
    threshold = candidates.model_for(Choice(size=0.87)).metadata.recommended_threshold
    assert threshold == pytest.approx(candidates.thresholds[Choice(size=0.87)]) and 0.2 < threshold < 0.99


def test_a_choice_skips_levels_beyond_those_that_the_model_skips(tmp_path):
    candidates = Candidates(resolve(MINI["faster"], skipped_levels=1), [], tmp_path, 1)
    assert candidates.model_for(Choice(skipped_levels=1)).metadata.spec.neck.skipped_levels == 2


def test_a_combination_that_loses_more_than_its_parts_gives_way_to_a_milder_one():
    trials = search(lambda choice: made_up(choice, penalty_for_both=0.02), STEPS, 0.01)
    assert within(trials, 0.01)[0].choice == Choice(proposals=0.5, precision="int8")


def test_too_few_images_and_other_formats_are_refused(tmp_path):
    arguments = ["tune", MINI["faster"], "--set", "label_names=[disc]", "--data", write_shapes(tmp_path / "data", 4)]
    assert "ends in .onnx" in refusal(*arguments, "-o", tmp_path / "a.pt")
    assert "10 images or more" in refusal(*arguments, "-o", tmp_path / "a.onnx")


@pytest.mark.full
def test_the_command_exports_what_it_confirmed(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("zoo.tuning.run.processor_has_bf16", lambda: True)
    monkeypatch.setattr("zoo.tuning.run.MAX_TIME_RATIO", math.inf)  # so that bf16 counts as quicker on any processor
    # Trials are built with torch, as for a model without a template. Only a skipped level would need a capture.
    monkeypatch.setattr("zoo.export.model_files.why_no_template", lambda _: "this test says so")
    monkeypatch.setitem(zoo.tuning.run.STEPS, "skipped_levels", ())
    write_people(tmp_path / "data", data := tmp_path / "data/labels.json", count=11)
    options = ["--max-ap-loss", 0.1, "--most-images", 10]
    command("tune", MINI["faster"], "--data", data, "-o", tmp_path / "a.onnx", *options)
    printed = capsys.readouterr().out
    description = zoo.Predictor(tmp_path / "a.onnx").metadata
    assert "Confirming on 5 other images" in printed and description["validation"]["detections"]
    assert printed.split("Exporting ")[-2].startswith(description["preset"]["precision"])
    assert zoo.Predictor(tmp_path / "a.bf16.pt").metadata["preset"]["precision"] == "bf16"
    assert Image.open(tmp_path / "a.onnx.tuning.png").width > 400
