"""`zoo.evaluate` and `zoo.check`, and how their figures display."""

import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import lxml.html
import pytest
from PIL import Image
from shapes import write_shapes
from support import ASTRONAUT, CAMERA, command, mini, mini_file, python, refusal

import zoo
from zoo.data import load_dataset
from zoo.data.image_hashes import image_hashes
from zoo.graph.onnx_files import read_onnx, write_onnx


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Two photos, model-labelled, with the results file of the same run beside them."""
    folder = tmp_path_factory.mktemp("people")
    command("predict", mini_file("mask"), ASTRONAUT, CAMERA, "--format", "coco,coco-dataset", "-o", folder)
    return folder / "coco-dataset"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("zoo.evaluation.timing.MAX_PAUSES", 0)


def with_metadata(path, **changes):
    proto, contract = read_onnx(mini_file("faster"))
    write_onnx(proto, replace(contract, metadata=replace(contract.metadata, **changes)), Path(path))
    return path


def cells(figures):
    """Return the text of each row of the tables that a notebook shows."""
    page = lxml.html.fromstring(figures._repr_html_())
    return [[cell.text_content().strip() for cell in row] for row in page.iter("tr")]


def test_evaluate_returns_and_prints_what_the_command_does(people, capsys):
    scores = zoo.evaluate(mini_file("mask"), people)
    assert capsys.readouterr().out == ""
    command("eval", mini_file("mask"), "--data", people, "--json", "a.json")
    assert scores == json.loads(Path("a.json").read_text()) and scores["segm"]["AP50"] == pytest.approx(1)
    assert capsys.readouterr().out == f"{scores}\n"
    assert ["masks", "1.000"] in [row[::2][:2] for row in cells(scores)]
    assert type(pickle.loads(pickle.dumps(scores))) is dict


def test_every_detection_is_scored_whatever_a_predictors_threshold(people):
    predictor = zoo.Predictor(mini_file("faster"), score_threshold=1)
    for model in (predictor, mini("faster")):
        assert zoo.evaluate(model, people)["bbox"]["AP50"] == pytest.approx(1)
    assert len(predictor(ASTRONAUT)) == 0


def test_models_are_compared_side_by_side_with_their_speed(people, capsys):
    shutil.copy(mini_file("mask"), "mask.onnx")
    shutil.copy(mini_file("faster"), "faster.onnx")
    shutil.copy(people.parent / "results.json", "results.json")
    models = ["mask.onnx", "faster.onnx", "results.json"]
    command("eval", *models, "--data", people, "--json", "both.json", "--report", "errors")
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert models in rows and ["AP50", "masks", "1.000", "-", "1.000"] in rows

    compared = json.loads(Path("both.json").read_text())
    times = [compared[model].pop("milliseconds") for model in models]
    assert times[0] > 0 and times[1] > 0 and times[2] is None
    assert compared["faster.onnx"] == zoo.evaluate("faster.onnx", people)
    assert "faster.onnx on coco-dataset" in Path("errors/2/report.html").read_text("utf-8")


def test_a_comparison_is_by_class_and_says_which_classes_a_model_lacks():
    data = write_shapes(Path("shapes"), 2)
    truth = json.loads((data / "labels.json").read_text())["annotations"]
    perfect = [row | {"score": 0.9} for row in truth]
    Path("perfect.json").write_text(
        json.dumps([{key: row[key] for key in ("image_id", "category_id", "bbox", "score")} for row in perfect])
    )
    labels = replace(mini("faster")._metadata.labels, names=("", "disc"))
    compared = zoo.evaluate({"<i>old</i>": with_metadata("a.onnx", labels=labels), "new": "perfect.json"}, data)
    assert ["AP boxes by class", "<i>old</i>", "new"] in cells(compared)
    assert ["<b>box</b>", "-", "1.000"] in cells(compared)
    assert "as <i>old</i> does not know them: <b>box</b>." in str(compared) and "compare them by class" in str(compared)
    assert not lxml.html.fromstring(compared._repr_html_()).xpath("//b | //i")


def test_an_image_that_one_model_was_trained_on_is_left_out_for_all(people):
    seen = image_hashes(load_dataset(people).records[:1])
    compared = zoo.evaluate([mini_file("faster"), with_metadata("a.onnx", trained_on=seen)], people)
    assert "1 image of the val split.\nThe images that one of the models was trained on are left out." in str(compared)
    first, second = compared.values()
    assert first["bbox"] == second["bbox"] and first["bbox"]["AP50"] == pytest.approx(1)


def test_what_cannot_be_evaluated_is_refused_by_its_cause(people):
    model = mini_file("faster")
    for models, keywords, cause in (
        ([], {}, "the list is empty"),
        ([model, model], {}, "is named twice"),
        (model, {"score_threshold": 0.5}, "measured on every detection"),
        (model, {"split": "valid"}, "Did you mean val"),
        (zoo.Predictor(model), {"tile": 256}, "tile: cannot be changed in a Predictor"),
        (["a.json", model], {"json": model}, "is an input of this command"),
    ):
        with pytest.raises(zoo.ZooError, match=cause):
            zoo.evaluate(models, people, **keywords)
    with pytest.raises(zoo.ZooError, match="data must be the path of a file or folder, or a list of paths, not int"):
        zoo.evaluate(model, 3)
    with pytest.raises(zoo.ZooError, match="model must be a model's name or path"):
        zoo.check(people, model=mini("faster"))
    assert "holds results" in refusal("eval", people.parent / "results.json", "--data", people, "--tile", 256)


def test_check_returns_the_counts_and_faults_that_the_command_prints_and_writes_nothing(capsys):
    data = write_shapes(Path("shapes"), 4, empty=1)
    document = json.loads((data / "labels.json").read_text())
    document["annotations"].append(document["annotations"][0] | {"id": 99, "image_id": 7})
    (data / "labels.json").write_text(json.dumps(document))

    summary = zoo.check(data)
    counts = summary["splits"]["train"]
    assert (counts["images"], counts["objects"], counts["masks"], counts["empty_images"]) == (4, 6, 6, 1)
    assert sum(counts["per_class"].values()) == 6 and list(counts["per_class"]) == ["disc", "<b>box</b>"]
    (fault,) = json.loads(json.dumps(summary))["faults"]
    assert fault["file"].endswith("labels.json") and fault["cause"] in str(summary)
    assert ["<b>box</b>", str(counts["per_class"]["<b>box</b>"])] in cells(summary)
    assert lxml.html.fromstring(summary._repr_html_()).xpath("//img/@src")[0].startswith("data:image/jpeg")
    assert list(Path().iterdir()) == [data] and capsys.readouterr().out == ""

    command("check", "--data", data, "-o", "sheet.png")
    assert capsys.readouterr().out == f"{summary}\n\nContact sheet: sheet.png\n"
    assert Image.open("sheet.png").tobytes() == summary.contact_sheet.tobytes()


def test_the_counts_display_even_if_an_image_cannot_be_drawn():
    summary = zoo.check(write_shapes(Path("shapes"), 2))
    Path("shapes/0.png").write_bytes(b"gone")
    assert ["images", "2"] in cells(summary) and "0.png" in summary._repr_html_()


@pytest.mark.full
def test_neither_needs_torch(people):
    code = """
        import sys, zoo
        print(zoo.check(sys.argv[2])["splits"]["train"]["images"])
        print(round(zoo.evaluate(*sys.argv[1:])["bbox"]["AP50"], 3))
    """
    assert python(code, mini_file("faster"), people, without=["torch", "torchvision"]).split() == ["2", "1.0"]
