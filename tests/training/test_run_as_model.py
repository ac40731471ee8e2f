"""A run's folder works as a model, and its files say what it is."""

import json
import pickle
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import torch
from shapes import TINY, write_shapes
from sharing import briefly_validated
from support import LITE, MINI, ROOT, arrays, assert_agree, command, eager, refusal

import zoo
from zoo.checkpoints.headers import read_checkpoint_metadata
from zoo.checkpoints.saving import write_checkpoint
from zoo.files import sha256
from zoo.formats import read_contract
from zoo.graph.contract import Contract
from zoo.graph.onnx_files import read_onnx, write_onnx
from zoo.media.images import read_image
from zoo.registry.presets import Preset
from zoo.resolving.descriptions import metadata_of
from zoo.resolving.locate import CatalogueModel, locate
from zoo.training import final_export, run

RUN = "runs/Ann's cells #2"
NAME, STEM = "Ann's cells #2", "Ann_s_cells_2"
IMAGE = "my data/0.png"
RECIPE = {"epochs": 4, "lr": 0.003, **TINY}

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("run as model"), pytest.mark.usefixtures("brief_validation")]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A finished run with its data and its published folder, and a copy of the run from before its export."""
    folder = tmp_path_factory.mktemp("original")
    data = write_shapes(folder / "my data", 10)

    def finish(*arguments):
        shutil.copytree(folder / RUN, folder / "stopped")
        return final_export.finish(*arguments)

    with briefly_validated(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "finish", finish)
        patch.setattr("zoo.export.publishing.has_torchscript", lambda: False)
        zoo.train(MINI["faster"], data, folder / RUN, **RECIPE)
        command("publish", folder / RUN, "-o", folder / "published", "--samples", folder / IMAGE)
    return folder


@pytest.fixture
def files(original, tmp_path, monkeypatch):
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def detections(model, **keywords):
    return arrays(zoo.Predictor(model, score_threshold=0.05, **keywords)(IMAGE))


def summary_in(model):
    return metadata_of(locate(model)).run


def metrics_in(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def hub_load(*arguments, **keywords):
    return torch.hub.load(str(ROOT), "custom", *arguments, source="local", **keywords)


@pytest.mark.parametrize(
    ("folder", "file"), [(RUN, "best.onnx"), ("stopped", "best.safetensors"), ("published", f"{STEM}.onnx")]
)
def test_a_folder_gives_its_models_detections_in_python(files, folder, file):
    assert locate(folder).path == Path(folder, file)
    expected = detections(f"{RUN}/best.onnx")
    assert_agree(detections(folder), expected)
    assert_agree(detections(Path(folder), runtime="torch"), expected)
    for model in (zoo.load_model(folder), zoo.create_model(folder), hub_load(folder)):
        assert_agree(eager(model, read_image(IMAGE)), expected)
    with pytest.warns(UserWarning, match="keeps its own"):
        assert zoo.create_model(LITE["faster"], weights=folder)._metadata.display_name == NAME


def test_a_folders_predictor_is_unpickled_in_another_working_folder(files, monkeypatch):
    expected, image = detections(RUN), Path(IMAGE).absolute()
    pickled = pickle.dumps(zoo.Predictor(RUN, score_threshold=0.05))
    monkeypatch.chdir("my data")
    assert_agree(arrays(pickle.loads(pickled)(image)), expected)


def test_a_folder_accepts_thresholds_that_are_fixed_in_its_onnx_file(files):
    count = len(detections(RUN)["scores"])
    assert len(zoo.Predictor(RUN, score_threshold=0.0)(IMAGE)) >= count
    assert 0 < len(detections(RUN, nms_threshold=0.01)["scores"]) < count


def test_a_folder_needs_no_checkpoint_for_what_its_onnx_file_can_do(files):
    expected = detections(RUN)
    Path(RUN, "best.safetensors").unlink()
    for keywords in ({"device": "auto"}, {"device": "cpu"}, {"nms_threshold": 0.5}):
        assert_agree(detections(RUN, **keywords), expected)
    with pytest.raises(zoo.ZooError, match=r"its NMS threshold is 0\.5"):
        zoo.Predictor(RUN, nms_threshold=0.3)


def test_publishing_a_named_run_replaces_the_files_that_had_its_architectures_name(files, monkeypatch):
    monkeypatch.setattr("zoo.export.publishing.has_torchscript", lambda: False)
    for path in Path("published").glob(f"{STEM}.*"):
        path.rename(path.with_name(path.name.replace(STEM, "mini")))
    index = Path("published/rcnn_zoo.json")
    index.write_text(index.read_text().replace(STEM, "mini"))
    Path("published/mini.pt").write_text("not in the index")
    command("publish", RUN, "-o", "published", "--samples", IMAGE)
    assert [path.name for path in Path("published").glob("mini.*")] == ["mini.pt"]
    assert len(list(Path("published/earlier").rglob("mini.*"))) == 3 and locate("published").path.stem == STEM


def test_the_commands_accept_a_folder_and_their_files_keep_its_name_and_ap(files, capsys):
    command("predict", RUN, IMAGE, "--threshold", 0.05)
    assert json.loads(Path("out/results.json").read_text())
    command("eval", RUN, "--data", "my data", "--json", "scores.json")
    assert json.loads(Path("scores.json").read_text())["bbox"]["AP"] == summary_in(RUN).ap["val"]["bbox"] > 0
    command("check", "--data", "my data", "--model", RUN)
    command("bench", "published", "--runtime", "onnxruntime", "--rounds", 1, "--samples", IMAGE)
    command("validate", "published", "--against", RUN, "--samples", IMAGE)
    assert "agree with eager" in capsys.readouterr().out

    command("export", "published", "-o", "exported.onnx", "--samples", IMAGE)
    command("convert", RUN, "-o", "converted.onnx")
    command("download", RUN, "-o", "copies")
    zoo.save_model(zoo.load_model(RUN), "saved.safetensors")
    for file in ("exported.onnx", "converted.onnx", f"copies/{STEM}.onnx", "saved.safetensors"):
        assert summary_in(file) == summary_in(RUN), file
    command("download", "stopped", "-o", "built")
    assert_agree(detections(f"built/{STEM}.onnx"), detections(RUN))


def test_info_and_the_model_card_describe_the_run_and_their_lines_load_it(files, original, capsys):
    command("info", RUN)
    printed = capsys.readouterr().out
    card = Path("published/README.md").read_text("utf-8")
    metrics = metrics_in(RUN)
    assert (metrics["name"], metrics["model"]) == (NAME, "mini")
    for text in (printed, card):
        assert f"{NAME}: Faster R-CNN on narrow_resnet (mini)" in text and "Classes (2): disc, <b>box</b>" in text
        assert f"on my data (8 images with 16 objects), and kept epoch {metrics['best_epoch']}." in text
        assert f"AP on 2 validation images: box {metrics['val']['bbox']['AP']:.3f}" in text
    assert not any(original.name.encode() in path.read_bytes() for path in Path("published").iterdir())

    assert eval(printed.splitlines()[-2]).label_names[1] == "disc"
    assert RUN in shlex.split(printed.splitlines()[-1])
    shutil.copytree("published", ".", dirs_exist_ok=True)
    shutil.copy(IMAGE, "photo.jpg")
    names = {}
    exec(re.search("```python\n(.*?)```", card, re.S)[1], names)
    assert names["result"].image_size == (128, 160) and names["model"].label_names[1] == "disc"


@pytest.mark.parametrize("change", [{"min_size": 96}, {"box_score_thresh": 0.06}, {"box_detections_per_img": 20}, {}])
def test_a_file_with_other_settings_or_weights_keeps_the_name_and_claims_no_ap(files, change, capsys):
    model = zoo.load_model(RUN, **change)
    if not change:
        model.rpn.head.cls_logits.bias.data += 0.01
    zoo.save_model(model, "changed.safetensors")
    command("info", "changed.safetensors")
    printed = capsys.readouterr().out
    assert printed.startswith(NAME) and "measured no AP" in printed and "AP on" not in printed


def test_an_export_that_sees_or_computes_otherwise_claims_no_ap(files, capsys):
    contract = read_contract(f"{RUN}/best.onnx")

    def stored_ap(**changes):
        return Contract.from_json(replace(contract, **changes).to_json(), "").metadata.run.ap

    assert stored_ap(preset=Preset(batch=1, bgr=True))
    for preset in (Preset(precision="int8"), Preset(size=(64, 64)), Preset(target="edge")):
        assert not stored_ap(preset=preset)
    assert not stored_ap(checkpoint_sha256="other") and not stored_ap(metadata=replace(contract.metadata, tile=64))
    command("convert", RUN, "--set", "min_size=96", "-o", "smaller.onnx")
    assert "measured no AP" in capsys.readouterr().out
    assert not summary_in("stopped").ap
    assert zoo.load_model(RUN, num_classes=5)._metadata.display_name == "mini"


def test_an_export_that_is_not_of_the_checkpoint_is_passed_over(files):
    checkpoint = Path(RUN, "best.safetensors")
    metadata = read_checkpoint_metadata(checkpoint)
    later = replace(metadata, run=replace(metadata.run, epoch=99))
    write_checkpoint(checkpoint, zoo.load_model(RUN).state_dict(), later)
    assert locate(RUN).path == checkpoint
    checkpoint.unlink()
    assert locate(RUN).path.name == "best.onnx"
    assert "best.safetensors: the checkpoint" in refusal("export", RUN, "-o", "a.onnx")


def test_no_output_replaces_a_file_of_the_folder(files):
    before = {path: sha256(path) for folder in (RUN, "published") for path in Path(folder).glob("[!.]*.*")}
    for arguments in (
        ["export", RUN, "-o", f"{RUN}/best.onnx"],
        ["convert", "published", "-o", f"published/{STEM}.onnx"],
        ["eval", RUN, "--data", "my data", "--json", f"{RUN}/metrics.json"],
        ["tune", RUN, "--data", "my data", "-o", f"{RUN}/best.onnx"],
        ["train", RUN, "--data", "my data", "-o", RUN],
    ):
        assert "is an input" in refusal(*arguments, "--overwrite"), arguments
    with pytest.raises(zoo.ZooError, match="is an input"):
        zoo.export_model(RUN, f"{RUN}/best.onnx")
    assert {path: sha256(path) for path in before} == before


def test_a_catalogue_name_means_the_catalogues_model_and_a_path_the_folder(files):
    name = LITE["faster"]
    shutil.move(RUN, name)
    with pytest.warns(UserWarning, match=f"write ./{name}"):
        assert locate(name) == CatalogueModel(name)
    assert locate(f"./{name}").path == locate(Path(name)).path == Path(name, "best.onnx")


def test_a_folder_without_a_model_says_what_it_lacks(files):
    assert f"such as {Path(RUN)}." in refusal("info", "runs")
    assert "has no best.safetensors or rcnn_zoo.json" in refusal("predict", "my data", IMAGE)
    Path("stopped/best.safetensors").unlink()
    assert "--resume" in refusal("info", "stopped")


def test_neither_a_folder_nor_torch_hub_runs_a_program(files, monkeypatch):
    program = Path(f"published/{STEM}.onnx")
    torch.jit.save(torch.jit.script(torch.nn.Identity()), program)
    monkeypatch.setattr(torch.jit, "load", None)
    assert "is not the onnx file" in refusal("predict", "published", IMAGE)
    monkeypatch.setattr("zoo.hub.hugging_face.fetch", lambda *_: program)
    for keywords in ({}, {"variant": "torchscript"}, {"variant": "onnx"}, {"variant": "onnx", "trust": True}):
        with pytest.raises(zoo.ZooError, match=r"not a checkpoint|can run any code|runs in torch"):
            hub_load("hf://me/cells", **keywords)


def test_torch_hub_loads_an_address_a_checkpoint_and_the_onnx_variant(files, monkeypatch):
    monkeypatch.setattr("zoo.hub.hugging_face.fetch", lambda _, format, __: Path(f"published/{STEM}.{format}"))
    expected = detections(RUN)
    for path in ("hf://me/cells", f"{RUN}/best.safetensors"):
        assert_agree(eager(hub_load(path=path), read_image(IMAGE)), expected)
    assert_agree(arrays(hub_load(RUN, variant="onnx", score_threshold=0.05)(IMAGE)), expected)
    with pytest.raises(zoo.ZooError, match='variant="onnx"'):
        hub_load(f"{RUN}/best.onnx")


def test_a_run_keeps_its_optimiser_until_it_has_finished_and_its_name_until_it_gets_another(files, monkeypatch):
    def has_optimiser():
        return any(key.startswith("exp_avg/") for key in safetensors.torch.load_file("stopped/resume.state"))

    def resume(**keywords):
        return zoo.train("stopped", "my data", "stopped", resume=True, **keywords)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(final_export, "draw_samples", interrupt)
        resume()
    assert has_optimiser()
    first = resume()
    assert first["name"] == NAME and first["val"] == metrics_in(RUN)["val"]
    assert not has_optimiser() and Path("stopped/resume.state").stat().st_size < 20_000

    again = resume(name="細胞 v2")
    assert (again["epochs"], again["val"]) == (first["epochs"], first["val"]) and not Path("stopped/earlier").exists()
    assert summary_in("stopped") == replace(summary_in(RUN), name="細胞 v2")
    with pytest.raises(zoo.ZooError, match=r"epochs = 4, not 9.*start a new run from"):
        resume(epochs=9)
    Path("stopped/best.safetensors").unlink()
    with pytest.raises(zoo.ZooError, match=r"has finished, and its best\.safetensors is missing"):
        zoo.train(MINI["faster"], "my data", "stopped", resume=True)


def test_a_run_that_starts_from_another_has_its_own_name(files, no_export):
    command("train", RUN, "--data", "my data", "-o", "later", "--epochs", 1, "--name", "second try")
    assert (summary_in("later").name, summary_in("later").ap) == ("second try", {})


def test_a_finished_run_without_a_summary_gets_its_name_and_ap_from_its_folder(files, capsys):
    expected = summary_in(RUN).ap
    proto, contract = read_onnx(Path(RUN, "best.onnx"))
    metadata = replace(contract.metadata, run=None)
    write_checkpoint(f"{RUN}/best.safetensors", zoo.load_model(RUN).state_dict(), metadata)
    write_onnx(proto, replace(contract, metadata=metadata), Path(RUN, "best.onnx"))
    command("info", RUN)
    assert zoo.Predictor(RUN).metadata["run"]["name"] == NAME
    assert "AP on its validation images: box 0." in capsys.readouterr().out
    command("convert", RUN, "-o", "converted.safetensors")
    assert (summary_in("converted.safetensors").name, summary_in("converted.safetensors").ap) == (NAME, expected)

    write_onnx(proto, replace(contract, metadata=metadata, validation=None), Path(RUN, "best.onnx"))  # another export
    assert not summary_in(RUN).ap
