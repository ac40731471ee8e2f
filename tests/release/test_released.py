"""The files that each release stored still open. record.py made the folders beside this file."""

import csv
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from clips import read_clip
from shapes import write_shapes
from small_trunk import register_small_trunk
from stand_in import command_against, serving
from support import ASTRONAUT, LITE, arrays, assert_agree, command, eager, lite, photo, refusal, unfiltered

import zoo
from zoo.checkpoints.headers import safetensors_metadata
from zoo.data import load_dataset
from zoo.earlier import FileGuard
from zoo.export.preset_choice import resolve_preset
from zoo.export.sidecars import write_sidecars
from zoo.formats import open_file, read_contract
from zoo.formats.pt2 import TorchExport
from zoo.inference.engine import Options
from zoo.markers import JOURNAL
from zoo.media.images import read_image
from zoo.training.run_folder import RunRecord
from zoo.validation.traces import objectness_in

HERE = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in HERE.glob("*/files.tar.xz"))
FIRST = "97ba8ec"
WITH_JOURNALS = [each for each in RELEASES if each != FIRST]
STOPPED_PREDICTIONS = [(each, f"predicted_{kind}") for each in WITH_JOURNALS for kind in ("onnx", "safetensors")]
WITH_VIDEOS = [each for each in WITH_JOURNALS if each != "5fcd05b"]
STOPPED_PREDICTIONS += [(each, "predicted_video") for each in WITH_VIDEOS]
CHECKPOINTS = ["faster.safetensors", "mask.safetensors", "keypoint.safetensors", "published/mask.safetensors"]
EXPORTS = ["faster.onnx", "keypoint.onnx", "keypoint.pt", "published/mask.onnx", "published/mask.pt"]
EXPORTS += ["mask.preset.onnx", "mask.fp16.onnx", "mask.int8.onnx"]
IMAGE = "data/0.jpg"


@pytest.fixture(params=[FIRST, *(pytest.param(each, marks=pytest.mark.full) for each in RELEASES if each != FIRST)])
def release(request):
    return request.param


def only(release):
    return pytest.mark.parametrize("release", [release])


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """A folder with each release's files, which no test may change."""
    folder = tmp_path_factory.mktemp("releases")
    for release in RELEASES:
        with tarfile.open(HERE / release / "files.tar.xz") as archive:
            archive.extractall(folder / release, filter="data")
    return folder


@pytest.fixture
def files(unpacked, release, tmp_path, monkeypatch):
    """The release's files, in the working folder."""
    shutil.copytree(unpacked / release, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    register_small_trunk()


@pytest.fixture
def training_only(no_export, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path, **__: path.touch())


def recorded(name, folder=Path()):
    with np.load(folder / "results.npz") as results:
        return {key.rpartition("/")[2]: results[key] for key in results if key.rpartition("/")[0] == name}


def plain(data):
    return json.loads(json.dumps(data))


def assert_holds(description, stored):
    """A file's description is given in today's form, which has all that was stored."""
    for key, value in stored.items():
        if isinstance(value, dict):
            assert_holds(description[key], value)
        elif key != "format_version":
            assert description[key] == value, key


@pytest.mark.parametrize("name", CHECKPOINTS + EXPORTS)
def test_a_stored_file_describes_itself_and_gives_the_same_detections(files, name):
    assert_as_recorded(unfiltered(name), name)


def assert_as_recorded(predictor, name):
    assert_holds(plain(predictor.metadata), json.loads(Path("descriptions.json").read_text())[name])
    found, expected = arrays(predictor(IMAGE)), recorded(name)
    if "int8" in name or "fp16" in name:  # each processor has its own kernels for these
        np.testing.assert_allclose(np.sort(found["boxes"][:2], 0), np.sort(expected["boxes"][:2], 0), atol=2)
    else:
        assert_agree(found, expected, least=2)
    command("info", name)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_exported_file_passes_todays_validation(files, name, capsys):
    assert_valid(name, capsys)


def assert_valid(name, capsys):
    command("validate", name, "--samples", "data", "--json")
    report = json.loads(capsys.readouterr().out)
    assert report["detections"] >= 10 and report["largest_gaps"]["box"] < 0.05


@pytest.mark.full
def test_a_stored_torch_export_file_gives_the_same_and_passes_todays_validation(files, capsys, monkeypatch):
    name = "keypoint.pt2"
    predictor = unfiltered(name)
    assert_as_recorded(predictor, name)
    capsys.readouterr()
    monkeypatch.setattr(TorchExport, "load", lambda *_: predictor._runner.engine.module)  # loading is the slow part
    assert_valid(name, capsys)


@only("de05e7e")
def test_a_stored_edge_file_gives_the_same_and_its_sidecars_are_what_it_would_get_today(files):
    path = Path("mask.edge.onnx")
    assert_agree(arrays(unfiltered(path)(IMAGE)), recorded(path.name), least=2)
    command("validate", path, "--samples", "data")
    write_sidecars(FileGuard(Path()), Path("today.onnx"), read_contract(path))
    for ending in (".json", ".labels.txt"):
        assert Path(f"today.onnx{ending}").read_text() == Path(f"{path}{ending}").read_text()


def test_a_stored_program_shows_validation_how_it_ranks_its_anchors(files):
    inputs = {"images": read_image(IMAGE)[None]}
    program, graph = Path("keypoint.pt"), Path("keypoint.onnx")
    found = objectness_in(program, open_file(program, Options()), inputs)
    expected = objectness_in(graph, open_file(graph, Options()), inputs)
    assert len(found) == len(expected) > 0
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours[0], theirs[np.isfinite(theirs)], atol=1e-3)  # without the padding for top-k


@pytest.mark.full
@pytest.mark.parametrize("family", LITE)
def test_the_bundled_models_give_the_same_detections(unpacked, family):
    model = zoo.create_model(LITE[family], "PERSON_V2", box_score_thresh=0.3)
    found = arrays(unfiltered(model)(ASTRONAUT))
    for release in RELEASES:
        assert_agree(found, recorded(LITE[family], unpacked / release), least=2)


def test_a_model_file_means_the_same(files):
    model = zoo.create_model("keypoint.yaml", "keypoint.safetensors")
    assert_agree(arrays(unfiltered(model)(IMAGE)), recorded("keypoint.safetensors"), least=2)


@pytest.mark.full
@only(FIRST)
def test_a_preset_means_the_same(files):
    stored = read_contract(Path("mask.preset.onnx"))
    assert resolve_preset("preset.yaml", stored.metadata.spec, "onnx") == stored.preset
    # TorchScript needs no capture, and has all of the preset but its opset.
    Path("script.yaml").write_text(Path("preset.yaml").read_text().replace("opset: 16\n", ""))
    zoo.export_model("mask.safetensors", "again.pt", "script.yaml", samples="data")
    again = unfiltered("again.pt")
    assert_agree(arrays(again(IMAGE)), recorded("mask.preset.onnx"), least=2)
    old = json.loads(Path("descriptions.json").read_text())["mask.preset.onnx"]
    old["preset"] |= {"name": "script", "opset": None}
    assert_holds(plain(again.metadata), {key: old[key] for key in ("spec", "labels", "preset", "checkpoint_sha256")})


@pytest.mark.full
@pytest.mark.parametrize("release", RELEASES)
def test_a_half_finished_run_goes_on(release, files, training_only, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # float32, as it was recorded
    assert len(json.loads(Path("half_run/metrics.json").read_text())["epochs"]) == 1
    command("train", "mask.safetensors", "--data", "data", "-o", "half_run", "--resume", "--device", "cpu")
    found, expected = (json.loads(Path(name).read_text()) for name in ("half_run/metrics.json", "resumed_metrics.json"))
    assert_holds(found["recipe"], expected["recipe"])
    assert found["epochs"][0] == expected["epochs"][0]
    for ours, theirs in zip(found["epochs"][1:], expected["epochs"][1:], strict=True):
        assert ours["lr"] == theirs["lr"]
        if release == FIRST:  # it is migrated to today's trainer, which draws its masks in another way
            assert ours["AP"] > 0.9 * theirs["AP"] > 0.5
        else:  # on another processor, rounding can change which regions are sampled
            assert (ours["loss"], ours["val_loss"]) == pytest.approx((theirs["loss"], theirs["val_loss"]), rel=0.02)
    assert len(unfiltered("half_run/best.safetensors")(IMAGE).above(0.5)) == 2


def test_a_published_folder_is_served_by_its_address(files, tmp_path):
    content = {path.name: path.read_bytes() for path in Path("published").iterdir()}
    with serving() as hub:
        hub.add("me/old", content)
        done = command_against(hub, tmp_path, "predict", "hf://me/old", IMAGE, without=["torch"])
    assert done.returncode == 0, done.stderr
    scores = [row["score"] for row in json.loads(Path("out/results.json").read_text())]
    assert scores == pytest.approx(recorded("published/mask.onnx")["scores"].tolist(), abs=1e-3)


@only(FIRST)
def test_a_lite_checkpoint_opens_and_a_later_format_asks_for_an_upgrade(release, tmp_path):
    """Such a file is too large to keep, so its description is put on the bundled tensors."""
    document = json.loads((HERE / release / "lite_description.json").read_text())
    state = {key: value.contiguous() for key, value in lite("keypoint").state_dict().items()}
    for name, changes in (("old", {}), ("later", {"format_version": 99})):
        safetensors.torch.save_file(
            state, tmp_path / f"{name}.safetensors", {"rcnn_zoo": json.dumps(document | changes)}
        )
    assert_agree(eager(zoo.load_model(tmp_path / "old.safetensors"), photo()), eager(lite("keypoint"), photo()))
    with pytest.raises(zoo.ZooError, match=r"format version 99.*Upgrade"):
        zoo.load_model(tmp_path / "later.safetensors")


@pytest.mark.full
@only(FIRST)
def test_a_run_that_stored_no_split_never_validates_on_what_it_may_have_trained_on(files, training_only):
    labels = json.loads(Path("data/labels.json").read_text())
    labels["annotations"].pop()
    Path("data/labels.json").write_text(json.dumps(labels))
    with pytest.raises(zoo.ZooError, match="give --val"):
        zoo.train("mask.safetensors", "data", "half_run", resume=True, device="cpu")
    unseen = write_shapes(Path("unseen"), 2, seed=1)
    with pytest.warns(UserWarning, match="not quite those"):
        zoo.train("mask.safetensors", "data", "half_run", val=unseen, resume=True, device="cpu")
    assert len(json.loads(Path("half_run/metrics.json").read_text())["epochs"]) > 1


def visible_files(folder):
    paths = [path for path in folder.rglob("[!.]*") if path.is_file() and not path.is_relative_to(folder / "earlier")]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.full
@pytest.mark.parametrize("release", WITH_JOURNALS)
@pytest.mark.parametrize("model", ["mask.safetensors", "published/mask.onnx"])
def test_a_stopped_prediction_resumes_in_another_place_and_in_todays_layout(release, files, model):
    folder = Path(f"predicted_{Path(model).suffix[1:]}")
    before = json.loads((folder / "results.json").read_text())
    (folder / "yolo/labels/1.txt").write_text("0 0.5 0.5 0.25 0.25\n")  # a correction
    images = [f"data/{number}.jpg" for number in range(5)]
    options = ["--format", "coco,csv,yolo,coco-dataset"]
    for count in (4, 5):
        command("predict", model, *images[:count], "-o", folder, *options, "--resume")
    rows = json.loads((folder / "results.json").read_text())
    assert rows[: len(before)] == before != [] and not (folder / "earlier").exists()
    assert sorted({(row["image_id"], row["file_name"]) for row in rows}) == list(enumerate(images, 1))
    assert (folder / "yolo/labels/1.txt").read_text() == "0 0.5 0.5 0.25 0.25\n"

    command("predict", model, *images, "-o", "fresh", *options)
    assert visible_files(folder).keys() == visible_files(Path("fresh")).keys()
    assert table(folder / "counts.csv") == table(Path("fresh/counts.csv"))
    for ours, fresh in zip(table(folder / "results.csv"), table(Path("fresh/results.csv")), strict=True):
        assert list(ours) == list(fresh) and ours["file"] == fresh["file"] and "map_y" not in ours
        for column in ("x1", "centre_y", "width"):
            assert float(ours[column]) == pytest.approx(float(fresh[column]), abs=0.1)
    boxes, fresh_boxes = (np.loadtxt(each / "yolo/labels/0.txt") for each in (folder, Path("fresh")))
    np.testing.assert_allclose(boxes, fresh_boxes, atol=0.04)  # those of version 1 come from its polygons
    for name in ("yolo-seg", "coco-dataset"):
        records = load_dataset(folder / name).records
        assert len(records) == len(images) and records[0].has_mask.all() and records[-1].has_mask.all()


@only("5fcd05b")
def test_an_upgrade_that_is_interrupted_before_the_journal_is_replaced_can_be_repeated(files, monkeypatch):
    folder, replace = Path("predicted_onnx"), Path.replace
    shutil.copytree(folder, "whole")
    arguments = ["predict", "published/mask.onnx", *(f"data/{number}.jpg" for number in range(4)), "--resume"]
    arguments += ["--format", "coco,csv,yolo,coco-dataset"]

    def fails_for_the_journal(draft, path):
        if path.name == JOURNAL:
            raise OSError(28, "No space left on device")
        return replace(draft, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", fails_for_the_journal)
        assert "No space" in refusal(*arguments, "-o", folder)
    for output in (folder, "whole"):
        command(*arguments, "-o", output)
    assert visible_files(folder) == visible_files(Path("whole")) and table(folder / "results.csv")


@pytest.mark.parametrize("release", WITH_VIDEOS)
def test_a_prediction_that_was_stopped_in_a_video_goes_on_in_every_format(release, files):
    folder = Path("predicted_video")
    arguments = ["predict", "published/mask.onnx", "data/0.jpg", "data/1.jpg", "clip.mp4", "--crops"]
    arguments += ["--format", "coco,csv,geojson,coco-dataset,voc,yolo,labelme"]
    (folder / "labelme/0.json").write_text("corrected")
    command(*arguments, "-o", folder, "--resume")
    command(*arguments, "-o", "fresh")
    assert visible_files(folder).keys() == visible_files(Path("fresh")).keys()
    assert table(folder / "counts.csv") == table(Path("fresh/counts.csv")) and table(folder / "results.csv")
    assert len(read_clip(folder / "clip.mp4")) == 6 and (folder / "labelme/0.json").read_text() == "corrected"
    assert len(load_dataset(folder / "coco-dataset").records) == 8


@pytest.mark.full
@pytest.mark.parametrize(("release", "name"), STOPPED_PREDICTIONS)
@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_a_new_prediction_gets_a_releases_files_out_of_the_way(release, files, name, options):
    folder = Path(name)
    before = visible_files(folder)
    shutil.copy(IMAGE, folder / "photo.jpg")
    command("predict", "published/mask.onnx", folder, "-o", folder, *options)
    assert sorted(visible_files(folder)) == ["photo.detections.jpg", "photo.jpg", "results.json"]
    for name in ("results.json", "results.csv", "counts.csv") if options else ():  # it kept no hashes of the others
        del before[name]
    assert visible_files(folder / "earlier/1") == before


@pytest.mark.full
@only("5fcd05b")
def test_a_resumed_run_gains_its_split_and_its_recipe_starts_another(files, training_only):
    assert "began with heads" in refusal("train", "faster.safetensors", "--data", "data", "-o", "half_run", "--resume")
    zoo.train("mask.safetensors", "data", "half_run", resume=True, device="cpu")
    assert (
        len(
            RunRecord.from_json(safetensors_metadata("half_run/resume.state")["rcnn_zoo_run"], Path()).metadata.held_out
        )
        == 8
    )
    zoo.train("mask.safetensors", "data", "again", recipe="half_run/recipe.yaml", epochs=1, device="cpu")
    assert json.loads(Path("again/metrics.json").read_text())["recipe"]["lr"] == 0.001
