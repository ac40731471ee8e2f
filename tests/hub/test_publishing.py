"""Publishing and downloading with the real huggingface_hub client, against a local stand-in."""

import json
from dataclasses import replace
from functools import partial

import pytest
from forks import forked_python
from stand_in import READ_TOKEN, serving
from stand_in import command_against as cli
from support import ASTRONAUT, LITE, MINI, WITH_MINI, command

import zoo
from zoo.checkpoints.saving import write_checkpoint
from zoo.registry.run_summary import RunSummary

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("publishing")]
NASTY = "<img src=x>\n# [a](b) `c`"
BRIEFLY = "import sharing; brief = sharing.briefly_validated(); brief.__enter__()\n"
exporting_cli = partial(cli, start=WITH_MINI + BRIEFLY, run=forked_python)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("publisher")
    zoo.save_model(zoo.create_model(MINI["faster"], label_names=[NASTY]), folder / "best.safetensors")
    with serving() as server:
        server.repos["me/cells"] = {"main": ("0" * 40, {"README.md": b"My own words"})}
        server.private.add("me/cells")
        done = exporting_cli(server, folder, "publish", "best.safetensors", "--repo", "me/cells", "--private")
        assert "hf://me/cells" in done.stdout, done.stderr
        yield server


@pytest.mark.parametrize("token", [READ_TOKEN, "", "wrong"])
def test_a_token_that_cannot_write_is_named_before_any_export(hub, tmp_path, token):
    done = cli(hub, tmp_path, "publish", "faster*lite", "--repo", "me/cells", HF_TOKEN=token)
    assert "hf auth login" in done.stderr and "Exporting" not in done.stdout


def test_one_commit_holds_everything_and_names_stay_text(hub):
    files = hub.repos["me/cells"]["main"][1]
    endings = (".onnx", ".pt", ".safetensors", ".onnx.validation.json", ".pt.validation.json")
    assert set(files) == {"README.md", "rcnn_zoo.json", *("mini" + ending for ending in endings)}
    assert json.loads(files["mini.onnx.validation.json"])["detections"] and len(hub.repos["me/cells"]) == 2
    lines = [line for line in files["README.md"].decode().splitlines() if "<img" in line or "[a]" in line]
    assert len(lines) == 2 and all(line.startswith("    ") for line in lines)
    assert files["README.md"].startswith(b"My own words\n")
    assert b"AP:" not in files["README.md"]  # those figures belong to the catalogue's settings


def test_a_named_run_takes_the_place_of_the_files_with_its_architectures_name(hub, tmp_path):
    commit, files = hub.repos["me/cells"]["main"]
    files = {name: content for name, content in files.items() if name != "mini.pt.validation.json"} | {"mine.txt": b"a"}
    hub.repos["me/renamed"] = {"main": (commit, files), commit: (commit, files)}
    model = zoo.load_model(MINI["faster"])
    write_checkpoint(tmp_path / "a.safetensors", model.state_dict(), replace(model._metadata, run=RunSummary("nuclei")))
    done = exporting_cli(hub, tmp_path, "publish", "a.safetensors", "--repo", "me/renamed")
    stems = {name.partition(".")[0] for name in hub.repos["me/renamed"]["main"][1]}
    assert stems == {"README", "rcnn_zoo", "nuclei", "mine"}, done.stderr


def test_private_files_never_go_to_a_public_repository(hub, tmp_path):
    hub.repos["me/open"] = {"main": ("0" * 40, {})}
    done = cli(hub, tmp_path, "publish", LITE["faster"], "--repo", "me/open", "--private")
    assert done.returncode == 1 and "exists and is public" in done.stderr and "Exporting" not in done.stdout
    assert hub.repos["me/open"] == {"main": ("0" * 40, {})}


def test_an_address_predicts_without_torch_and_then_offline(hub, tmp_path):
    assert "not in the cache" in cli(hub, tmp_path, "info", "hf://me/cells", HF_HUB_OFFLINE=1).stderr
    for offline in (0, 1):
        cli(
            hub,
            tmp_path,
            "predict",
            "hf://me/cells",
            ASTRONAUT,
            "-o",
            offline,
            without=["torch"],
            HF_HUB_OFFLINE=offline,
        )
        assert json.loads((tmp_path / str(offline) / "results.json").read_text())[0]["label"] == NASTY


def test_a_checkpoint_loads_by_revision_and_a_program_needs_trust(hub, tmp_path):
    address = f"hf://me/cells@{hub.repos['me/cells']['main'][0]}"
    assert (
        "agree with eager" in exporting_cli(hub, tmp_path, "export", address, "-o", "a.pt", "--preset", "static").stdout
    )
    assert "--trust" in cli(hub, tmp_path, "predict", f"{address}/mini.pt", ASTRONAUT).stderr
    assert cli(hub, tmp_path, "download", address, "--format", "torchscript", "--trust").returncode == 0


@pytest.mark.parametrize(
    ("address", "cause"), [("hf://me/absent", "no such repository"), ("hf://me/cells@v9", "no revision v9")]
)
def test_a_wrong_address_is_named(hub, tmp_path, address, cause):
    assert cause in cli(hub, tmp_path, "download", address).stderr


def test_each_refusal_has_its_own_remedy(hub, tmp_path):
    hub.gated.add("me/gated")
    hub.forbidden.add("me/forbidden")
    assert "Accept its terms" in cli(hub, tmp_path, "download", "hf://me/gated").stderr
    assert "not logged in" in cli(hub, tmp_path, "download", "hf://me/cells", HF_TOKEN="").stderr
    assert "Give it that permission" in cli(hub, tmp_path, "download", "hf://me/forbidden").stderr


def test_a_pull_requests_revision(hub, tmp_path):
    hub.add("me/proposed", {})
    commit, files = hub.repos["me/cells"]["main"]
    hub.repos["me/proposed"] |= {"refs/pr/1": (commit, files), commit: (commit, files)}
    assert "short side of 224" in cli(hub, tmp_path, "info", "hf://me/proposed@refs/pr/1").stdout


def test_a_stopped_run_redoes_no_export_and_no_upload(hub, tmp_path):
    first, second = zoo.list_models("[fk]*lite")
    arguments = hub, tmp_path, "publish", "[fk]*lite", "--repo", "me/many"
    as_mini = f"import zoo.export.publishing as p; p.resolve = lambda _, r=p.resolve: r({MINI['faster']!r})\n"
    start = WITH_MINI + BRIEFLY + as_mini
    hub.failing_upload = f"{second}/mini.onnx"
    assert "upload failed" in exporting_cli(*arguments, start=start).stderr
    hub.failing_upload = None
    again = exporting_cli(*arguments, start=start)
    assert "Exporting" not in again.stdout and f"{first} is up to date" in again.stdout, again.stderr
    assert {"README.md", f"{first}/mini.onnx", f"{second}/mini.onnx"} <= set(hub.repos["me/many"]["main"][1])


def test_an_altered_download_is_fetched_again_and_never_kept(hub, tmp_path):
    hub.spoilt = 2
    assert "checksum" in cli(hub, tmp_path, "download", "hf://me/cells", "-o", "got").stderr
    assert not (tmp_path / "got").exists()
    assert cli(hub, tmp_path, "download", "hf://me/cells", "-o", "got").returncode == 0
    (path,) = (tmp_path / "got").glob("[!.]*")
    assert path.read_bytes() == hub.repos["me/cells"]["main"][1][path.name]


def test_one_setting_names_a_prebuilt_catalogue(hub, tmp_path):
    files = hub.repos["me/cells"]["main"][1]
    hub.add("me/zoo", {f"maskrcnn_resnet50_fpn/{name}": content for name, content in files.items()})
    done = cli(hub, tmp_path, "predict", "maskrcnn_resnet50_fpn", ASTRONAUT, without=["torch"], RCNN_ZOO_REPO="me/zoo")
    assert done.returncode == 0 and json.loads((tmp_path / "out/results.json").read_text())


@pytest.mark.usefixtures("brief_validation")
def test_a_pattern_builds_a_catalogue(tmp_path, capsys):
    (tmp_path / "README.md").write_text("my secret")
    for exports in (2, 0):
        command("publish", "faster*lite", "-o", tmp_path)
        assert capsys.readouterr().out.count("Exporting") == exports
    assert LITE["faster"] in (tmp_path / "README.md").read_text()
    assert "my secret" not in (tmp_path / "README.md").read_text()
    assert (tmp_path / "earlier/1/README.md").read_text() == "my secret"
    assert "AP: box 0." in (tmp_path / LITE["faster"] / "README.md").read_text()
    assert len(json.loads((tmp_path / LITE["faster"] / "rcnn_zoo.json").read_text())["files"]) == 3
