import errno
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from made_files import coco, image
from mini_model import ARCHITECTURE
from shapes import TINY, write_shapes
from support import MINI, MINI_BOTH, WITH_MINI, command, python, refusal, unfiltered

import zoo
from zoo.files import FOLDER_LOCK, sha256
from zoo.markers import RECORD
from zoo.training import run, trainer
from zoo.training.run_folder import BEST

OPTIONS = [part for key, value in TINY.items() for part in ("--set", f"{key}={value}")]


@pytest.fixture
def data(tmp_path):
    return write_shapes(tmp_path / "data", 10)  # four batches of two to an epoch


def state(folder):
    return safetensors.torch.load_file(folder / "resume.state")


@pytest.mark.full
def test_a_model_learns_the_users_classes_and_ends_with_a_validated_file(tmp_path, capsys, monkeypatch):
    name, kinds = MINI_BOTH, ["bbox", "segm", "keypoints"]
    monkeypatch.chdir(tmp_path)
    summary = run.Epochs._summary  # the run's threshold must be that of its file, whatever its epochs found
    monkeypatch.setattr(run.Epochs, "_summary", lambda self: summary(self) | {"threshold": 0.011})
    data, folder = write_shapes(tmp_path / "my data"), tmp_path / "my run"
    command("train", name, "--data", data, "-o", folder, "--epochs", 10, "--lr", 0.003, *OPTIONS)
    printed, metrics = capsys.readouterr().out, json.loads((folder / "metrics.json").read_text())
    assert "a seeded fifth (6) is held out" in printed and "No faults" in printed
    assert all(metrics["val"][kind]["AP50"] > 0.8 for kind in kinds)
    assert min(metrics["val"]["bbox"]["per_class"].values()) > 0.4
    assert metrics["validation"]["detections"] and metrics["epochs"][-1]["val_loss"] < metrics["epochs"][0]["val_loss"]
    assert all((folder / name).is_file() for name in ("curves.png", "report.html", "augmented.jpg", "recipe.yaml"))
    assert len(list((folder / "predictions").iterdir())) == 6

    figures = []
    for file in ("best.onnx", "best.safetensors"):
        command("eval", folder / file, "--data", data, "--json", "scores.json")
        figures.append([json.loads(Path("scores.json").read_text())[kind]["AP"] for kind in kinds])
    assert figures[0] == pytest.approx(figures[1], abs=0.002) and min(figures[0]) > 0.4
    assert figures[0] == [metrics["val"][kind]["AP"] for kind in kinds]  # of the fifth that was set aside
    (threshold,) = {zoo.Predictor(folder / file).metadata["recommended_threshold"] for file in ("best.onnx", BEST)}
    assert threshold == metrics["val"]["threshold"]["score"] != 0.011
    assert f"threshold: {threshold:.3f}" in printed and f"{threshold:.3f}" in (folder / "report.html").read_text()
    command(*shlex.split(printed.splitlines()[-1])[1:])
    command("predict", folder / "best.onnx", data, "--threshold", 0.5)
    found = {(row["category_id"], row["label"]) for row in json.loads(Path("out/results.json").read_text())}
    assert found == {(0, "disc"), (90, "<b>box</b>")}
    monkeypatch.setattr(run.Epochs, "train", lambda *_: None)
    monkeypatch.setattr(run, "finish", lambda *_: {})
    command("train", name, "--data", data, "-o", folder, "--overwrite")
    assert [path.name for path in folder.glob("[!.]*")] == ["recipe.yaml"]


@pytest.mark.parametrize(
    "keypoints",
    [["tip"], ["a_left", "b_left", "c_left", "a_right", "b_right", "c_right"]],
)
@pytest.mark.full
def test_other_numbers_of_keypoints_train_and_export(tmp_path, no_export, no_curves, keypoints):
    data = write_shapes(tmp_path / "data", 5, keypoints)
    zoo.train(MINI["keypoint"], data, tmp_path / "run", epochs=1, **TINY)
    zoo.export_model(tmp_path / "run/best.safetensors", tmp_path / "a.pt", samples=data)
    predictor = unfiltered(tmp_path / "a.pt")
    assert predictor(data / "0.png").keypoints.shape[1:] == (len(keypoints), 3)
    assert list(predictor.metadata["labels"]["keypoint_names"]) == keypoints


@pytest.mark.full
def test_a_killed_run_resumes_exactly(tmp_path, data, no_export, no_curves):
    zoo.train(MINI["mask"], data, tmp_path / "whole", epochs=2, **TINY)
    code = f"""
        import os, sys, zoo
        from zoo.training import epochs, trainer
        epochs.SAVE_EVERY, advance = 0, trainer.Trainer.advance
        def fatal(self, *arguments):
            loss = advance(self, *arguments)
            return os._exit(9) if self.step == 3 else loss
        trainer.Trainer.advance = fatal
        zoo.train(*sys.argv[1:], epochs=2, **{TINY})
    """
    assert python(code, MINI["mask"], data, tmp_path / "killed", check=False).returncode == 9
    assert state(tmp_path / "killed")["steps"] == 2
    with pytest.raises(zoo.ZooError, match="began with epochs = 2, not 5"):
        zoo.train(MINI["mask"], data, tmp_path / "killed", epochs=5, resume=True)
    with pytest.raises(zoo.ZooError, match="began on other images"):
        zoo.train(MINI["mask"], write_shapes(tmp_path / "more", 11), tmp_path / "killed", resume=True)
    zoo.train(MINI["mask"], data, tmp_path / "killed", resume=True)
    torch.testing.assert_close(state(tmp_path / "killed"), state(tmp_path / "whole"), atol=0, rtol=0)
    logs = [json.loads((tmp_path / name / "metrics.json").read_text())["epochs"] for name in ("whole", "killed")]
    assert [each | {"seconds": 0} for each in logs[0]] == [each | {"seconds": 0} for each in logs[1]]


@pytest.mark.parametrize(
    ("mishap", "outcome"),
    [
        (KeyboardInterrupt(), "130"),
        (OSError(errno.ENOSPC, "No space left on device"), "error: {state}: No space left on device."),
    ],
)
@pytest.mark.full
def test_ctrl_c_or_a_full_disk_while_saving_damages_nothing(tmp_path, data, no_export, monkeypatch, mishap, outcome):
    folder, write, before = tmp_path / "run", Path.write_bytes, {}

    def files():
        return {path.name: sha256(path) for path in folder.iterdir() if path.name not in (RECORD, FOLDER_LOCK)}

    def half(path, content):
        """From the second epoch on."""
        if not (folder / "curves.png").exists():
            return write(path, content)
        before.update({name: digest for name, digest in files().items() if name != f"{path.stem}-lock"})  # the draft's
        write(path, content[: len(content) // 2])
        raise mishap

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(Path, "write_bytes", half)
        command("train", MINI["faster"], "--data", data, "-o", folder, "--epochs", 2, "--batch-size", 2, *OPTIONS)
    assert str(stop.value.code) == outcome.format(state=folder / "resume.state")
    assert files() == before and state(folder)["steps"] == 4
    assert zoo.load_model(folder / "best.safetensors").label_names[1] == "disc"


def test_nan_steps_change_no_weight_and_many_end_the_run(tmp_path, data, no_export, no_curves, monkeypatch):
    losses = trainer.Trainer.loss

    def spoilt(self, model, batch):
        factor = torch.nan if self.step >= 4 and torch.is_grad_enabled() else 1
        return losses(self, model, batch) * factor

    monkeypatch.setattr(trainer.Trainer, "loss", spoilt)
    monkeypatch.setattr(trainer, "MAX_SKIPPED", 6)
    with pytest.raises(zoo.ZooError, match="diverged"):
        zoo.train(MINI["faster"], data, tmp_path / "run", epochs=3, batch_size=2, **TINY)
    first, second = json.loads((tmp_path / "run/metrics.json").read_text())["epochs"]
    assert (second["skipped_steps"], second["val_loss"]) == (4, first["val_loss"])
    assert all(value.isfinite().all() for value in state(tmp_path / "run").values())


def test_a_family_that_the_data_cannot_teach_is_named(tmp_path):
    for name in "ab":
        image(tmp_path / f"{name}.jpg", comment=name)
    file = coco(tmp_path / "a.json", images=["a.jpg", "b.jpg"])
    assert "no masks" in refusal("train", MINI["mask"], "--data", file, "-o", tmp_path / "run")
    assert "split holds no objects" in refusal("train", MINI["faster"], "--data", file, "-o", tmp_path / "run")
    assert "Unknown device" in refusal(
        "train", MINI["faster"], "--data", file, "-o", tmp_path / "run", "--device", "tpu"
    )
    assert not (tmp_path / "run").exists()


@pytest.mark.full
def test_two_processes_of_which_one_gets_only_empty_images(tmp_path):
    write_shapes(tmp_path / "data", 10, empty=3)
    (tmp_path / "job.py").write_text(f"""{WITH_MINI}
import os, torch, zoo
from unittest import mock
from zoo.training import epochs, run
rank, epoch_batches, train = int(os.environ["RANK"]), epochs.epoch_batches, epochs.Epochs.train
def one_sided(records, *rest):
    own = [i for i, record in enumerate(records) if bool(len(record.labels)) != rank]
    return [[key._replace(image=own[key[0] % len(own)]) for key in keys] for keys in epoch_batches(records, *rest)]
def recorded(self, *rest):
    train(self, *rest)
    torch.save(self.trainer.model.state_dict(), f"{{attempt}}-{{rank}}.pt")
epochs.epoch_batches, epochs.Epochs.train, run.finish = one_sided, recorded, lambda *_: {{}}
with mock.patch("torch.distributed.destroy_process_group") as destroy:  # the second call finds a group, and leaves it
    for attempt in ("new", "finished"):
        zoo.train({MINI["mask"]!r}, "data", "run", epochs=2, device="cpu", resume=True,
            batch_size=1, accumulate=2, time="1h", **{TINY})
assert destroy.call_count == 1
torch.distributed.destroy_process_group()
""")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    done = subprocess.run([*torchrun, "job.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Training mini") == 2 and state(tmp_path / "run")["steps"] == 4
    for attempt in ("new", "finished"):  # the first process hands the finished run to the second
        first, second = (torch.load(tmp_path / f"{attempt}-{rank}.pt") for rank in (0, 1))
        torch.testing.assert_close(first, second, atol=0, rtol=0)
    key = "roi_heads.mask_head.0.0.weight"
    assert (second[key] - zoo.create_model(MINI["mask"]).state_dict()[key]).abs().max() > 1e-4


@pytest.mark.full
def test_frozen_parts_stay_and_new_batch_norms_learn(tmp_path, data, no_export, no_curves):
    model = zoo.create_model(ARCHITECTURE, None, heads=[], backbone_norm="batch", **TINY)
    model.rpn.head.conv.requires_grad_(False)
    zoo.train(model, data, tmp_path / "run", epochs=1)
    after = zoo.load_model(tmp_path / "run/best.safetensors")
    assert after.rpn.head.conv[0][0].weight.equal(model.rpn.head.conv[0][0].weight)
    assert not after.backbone.body.conv1.weight.equal(model.backbone.body.conv1.weight)
    assert after.backbone.body.bn1.running_mean.any() and not model.backbone.body.bn1.running_mean.any()
