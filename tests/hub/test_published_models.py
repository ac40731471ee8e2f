"""Other projects' checkpoints, by address and by name. Stand-ins of their layouts come from a Hub on loopback."""

import io
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
import yaml
from agreement import largest_gaps
from huggingface_hub import constants, hf_api
from PIL import Image
from recordings import config_text, images, official_entries, their_results, their_tensors
from stand_in import command_against, serving
from support import ASTRONAUT, MINI, ROOT, command, photo, refusal, tensor, unfiltered
from twins import REDUCED, assert_like_torchvision, condition

import zoo
from zoo.export.from_template import check_shapes
from zoo.importers.configs.official import official_config
from zoo.importers.configs.trees import merge_trees
from zoo.importers.settings_reader import read_settings
from zoo.registry.catalogue import find_spec, manifests, manifests_of
from zoo.resolving.resolve import resolve

pytestmark = pytest.mark.usefixtures("elsewhere")

CASE = "detectron2/anchors"  # trained weights, in a Faster R-CNN whose anchors are not the usual ones
ADDRESS = "hf://me/models/run/model_final.pth"
NEWSPAPER = "Photograph, Illustration, Map, Comics/Cartoon, Editorial Cartoon, Headline, Advertisement"
# As in Layout Parser's catalog.py.
LABEL_MAPS = {
    "hjdataset": dict(
        enumerate(["Page Frame", "Row", "Title Region", "Text Region", "Title", "Subtitle", "Other"], start=1)
    ),
    "publaynet": dict(enumerate(["Text", "Title", "List", "Table", "Figure"])),
    "prima": dict(
        enumerate([f"{kind}Region" for kind in ("Text", "Image", "Table", "Maths", "Separator", "Other")], start=1)
    ),
    "newspaper": dict(enumerate(NEWSPAPER.split(", "))),
    "tablebank": {0: "Table"},
    "mfd": {1: "Equation"},
}
PUBLAYNET = "fasterrcnn_resnet50_fpn_layoutparser_publaynet"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serving() as server:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        values = {"ENDPOINT": server.url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
        for name, value in (values | {"HF_HUB_CACHE": str(tmp_path / "hf"), "HF_HUB_DISABLE_XET": True}).items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(hf_api.api, "endpoint", server.url)  # it copied the constant when it was imported
        monkeypatch.setenv("HF_TOKEN", "stand-in")
        monkeypatch.setenv("RCNN_ZOO_CACHE", str(tmp_path / "cache"))
        yield server


def saved(content):
    file = io.BytesIO()
    torch.save(content, file)
    return file.getvalue()


def publish(hub, address, content):
    """Put a file where an address names it, and nowhere else: a pinned one is not on the main branch."""
    repo, revision, name = re.fullmatch(r"hf://([^/]+/[^/@]+)@?(\w*)/(.+)", address).groups()
    commit = revision or "a" * 40
    revisions = hub.repos.setdefault(repo, {})
    revisions.setdefault(commit, (commit, {}))[1][name] = content
    if not revision:
        revisions["main"] = revisions[commit]


def with_classes(tensors, count, found_as):
    """Give a detectron2 model `count` classes, of which only `found_as` detects anything: what its class 0 did."""
    tensors = dict(tensors)
    for key, values in tensors.items():
        if "cls_score" in key:
            tensors[key] = torch.cat([values[[0] * count], values[-1:]])
            if key.endswith("bias"):
                tensors[key][:-1] -= 50 * (torch.arange(count) != found_as)
        elif "bbox_pred" in key or "mask_head.predictor" in key:
            tensors[key] = torch.cat([values[: 4 if "bbox_pred" in key else 1]] * count)
    return tensors


def publish_layout_model(hub, name, count, found_as, case=CASE):
    manifest = manifests_of(name)[0]
    config = re.sub(r"NUM_CLASSES: \d+", f"NUM_CLASSES: {count}", config_text(case))
    publish(hub, manifest.config_url, config.encode())
    publish(hub, manifest.url, saved({"model": with_classes(their_tensors(case), count, found_as), "iteration": 1}))


def publish_run(hub, configs):
    publish(hub, ADDRESS, saved({"model": their_tensors(CASE)}))
    for name, text in configs.items():
        publish(hub, f"hf://me/models/{name}", text.encode())


def assert_as_in_detectron2(address, **keywords):
    largest_gaps(unfiltered(zoo.load_model(address, **keywords)), images(), their_results(CASE))


def test_an_address_brings_the_configuration_beside_it_and_its_bases_from_its_own_revision(hub):
    bases = {"configs/a.yaml": "_BASE_: base/b.yaml", "configs/base/b.yaml": config_text(CASE)}
    publish_run(hub, {"run/config.yml": "_BASE_: ../configs/a.yaml"} | bases)
    hub.repos["me/models"]["v1"] = hub.repos["me/models"]["main"]
    hub.repos["me/models"]["main"] = "b" * 40, {"run/config.yaml": b"MODEL: {META_ARCHITECTURE: RetinaNet}"}
    address = ADDRESS.replace("models", "models@v1")
    assert_as_in_detectron2(address)
    hub.shutdown()
    hub.server_close()
    assert resolve(address).metadata.spec.anchors.per_cell == 6  # from the cache


def test_a_configuration_of_another_name_is_given_by_its_address(hub, capsys):
    publish_run(hub, {"configs/mine.yaml": "_BASE_: Base.yaml", "configs/Base.yaml": config_text(CASE)})
    assert "Give its configuration with --config" in refusal("predict", ADDRESS, ASTRONAUT)
    command("convert", ADDRESS, "--config", "hf://me/models/configs/mine.yaml", "-o", "a.safetensors")
    assert_as_in_detectron2("a.safetensors")
    command("info", "hf://me/models/configs/mine.yaml")
    assert "can be imported from detectron2" in capsys.readouterr().out


def test_mmdetections_checkpoint_without_a_configuration_inside_gets_the_one_beside_it(hub):
    case = "mmdetection/mask"
    publish(hub, "hf://me/models/epoch_12.pth", saved({"state_dict": their_tensors(case)}))
    publish(hub, "hf://me/models/config.py", b"_base_ = ['base/model.py']")
    publish(hub, "hf://me/models/base/model.py", config_text(case).encode())
    largest_gaps(unfiltered(zoo.load_model("hf://me/models/epoch_12.pth")), images(), their_results(case))


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("../absent.yaml", "config.yaml builds on absent.yaml, which the repository lacks"),
        ("config.yaml", "it builds on itself"),
        ("{local}", "config.yaml builds on local.yaml, outside the repository"),
        ("../../../../../local.yaml", "config.yaml builds on local.yaml, outside the repository"),
    ],
)
def test_a_base_that_is_not_in_the_repository_is_named_and_never_taken_from_this_machine(hub, base, message):
    local = Path("local.yaml").absolute()
    local.write_text(config_text(CASE))
    publish(hub, ADDRESS, saved({"model": {"proposal_generator.rpn_head.conv.weight": torch.ones(1)}}))
    publish(hub, "hf://me/models/run/config.yaml", f"_BASE_: {base.format(local=local)}".encode())
    assert message in refusal("predict", ADDRESS, ASTRONAUT)


def test_layout_parser_has_ten_entries_with_its_names_and_ids():
    names = zoo.list_models("*_layoutparser_*")
    assert len(names) == 10
    for name in names:
        labels = manifests_of(name)[0].metadata(name).labels
        named = {number: each for number, each in zip(labels.ids[1:], labels.names[1:], strict=True) if each != "N/A"}
        assert named == LABEL_MAPS[name.rpartition("_")[2]]


@pytest.mark.parametrize(
    ("dataset", "count", "class_id"),
    [("publaynet", 6, 3), ("hjdataset", 8, 1), pytest.param("mfd", 2, 1, marks=pytest.mark.full)],
)
def test_a_layout_model_has_its_owners_settings_names_and_ids(hub, dataset, count, class_id, capsys):
    name = f"fasterrcnn_resnet50_fpn_layoutparser_{dataset}"
    publish_layout_model(hub, name, count, class_id)
    predictor = zoo.Predictor(name, score_threshold=0.5)
    assert capsys.readouterr().err.startswith("The licence of these weights: Not stated")
    assert predictor.metadata["spec"]["backbone"] == "resnet18" and len(predictor.label_names) == 1 + count
    (row,) = predictor(ASTRONAUT).to_coco()
    assert (row["category_id"], row["label"]) == (class_id, LABEL_MAPS[dataset][class_id])
    assert resolve(manifests_of(name)[0].url).metadata.labels.names == tuple(predictor.label_names)
    assert "licence" not in capsys.readouterr().err


def test_a_file_with_fewer_classes_than_names_is_refused(hub):
    publish_layout_model(hub, PUBLAYNET, 3, 0)
    assert "fewer classes than its owner names" in refusal("predict", PUBLAYNET, ASTRONAUT)


def test_a_file_that_is_gone_is_named(hub):
    hub.add("layoutparser/detectron2", {})
    assert re.search("model_final.pth: the repository has no revision e5bb451", refusal("download", PUBLAYNET))


@pytest.mark.full
def test_a_layout_model_is_one_line_without_torch(hub, tmp_path):
    name = "maskrcnn_resnext101_32x8d_fpn_layoutparser_publaynet"
    publish_layout_model(hub, name, 5, 3, "detectron2/resnext")
    Image.fromarray(images()[0]).save("page.png")
    done = command_against(hub, tmp_path, "download", name, without=["torch"])
    assert done.returncode == 0, done.stderr
    assert set(zoo.Predictor(f"{name}.onnx")("page.png").names) == {"Table"}


@pytest.mark.full
def test_the_page_on_documents_runs(hub, monkeypatch):
    monkeypatch.setattr("zoo.engine_choice._runs_as_onnx", lambda *_: False)  # the small stand-in has no template
    publish_layout_model(hub, PUBLAYNET, 6, 3)
    Path("pages").mkdir()
    for path in ("page.png", "pages/1.png"):
        Image.open(ASTRONAUT).save(path)
    page = (ROOT / "docs/documents.md").read_text()
    for line in re.findall(r"^rcnn-zoo ((?:predict|list) .*)", page, re.M):
        command(*line.split())
    assert list(Path("out").glob("crops/Table/*"))
    (code,) = re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)
    Path("example.py").write_text(code)
    runpy.run_path("example.py")
    assert Image.open("Table_0.png").width > 200


def empty_checkpoint(official_name, classes):
    shapes = official_entries("detectron2")[official_name]["shapes"]
    tensors = {key: torch.zeros(shape, dtype=torch.float16) for key, shape in shapes.items()}
    return saved({"model": with_classes(tensors, classes, 0), "iteration": 1})


def spec_of(base, changes):
    tree = merge_trees(official_config("detectron2", f"COCO-InstanceSegmentation/{base}"), yaml.safe_load(changes))
    return read_settings(tree, base, "detectron2")[0]


def test_the_tree_models_have_the_settings_that_their_owners_code_merges():
    detectree2 = spec_of("mask_rcnn_R_101_FPN_3x.yaml", "MODEL: {ROI_HEADS: {NUM_CLASSES: 1}}")
    assert find_spec("maskrcnn_resnet101_fpn_detectree2") == detectree2
    changes = """
        INPUT: {MIN_SIZE_TEST: 0, MAX_SIZE_TEST: 2048}
        MODEL:
          RPN: {POST_NMS_TOPK_TEST: 512, PRE_NMS_TOPK_TEST: 512}
          ROI_HEADS: {SCORE_THRESH_TEST: 0.2, NUM_CLASSES: 2}
        TEST: {DETECTIONS_PER_IMAGE: 512}
    """
    assert find_spec("maskrcnn_resnet50_fpn_restor_tcd") == spec_of("mask_rcnn_R_50_FPN_3x.yaml", changes)


@pytest.mark.full
def test_restors_file_comes_from_its_revision_after_its_licence(hub, capsys):
    name = "maskrcnn_resnet50_fpn_restor_tcd"
    publish(hub, manifests_of(name)[0].url, empty_checkpoint("maskrcnn_resnet50_fpn_detectron2_3x", 2))
    model = resolve(name)
    check_shapes(model)
    assert capsys.readouterr().err.startswith("The licence of these weights: CC BY-NC 4.0")
    assert (model.metadata.labels.names[1:], model.metadata.labels.ids[1:]) == (("canopy", "tree"), (0, 1))


@pytest.mark.full
def test_detectree2s_file_says_that_no_hash_is_known_and_one_with_a_hash_is_checked(hub, monkeypatch, tmp_path, capsys):
    name, content = "maskrcnn_resnet101_fpn_detectree2", empty_checkpoint("maskrcnn_resnet101_fpn_detectron2_3x", 1)
    hub.add("zenodo/record", {"250312_flexi.pth": content, "urban_trees_Cambridge_20230630.pth": b"another file"})
    monkeypatch.setenv("RCNN_ZOO_MIRROR", f"{hub.url}/zenodo/record/resolve/main")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr("stand_in.Handler.token", "stand-in")
    check_shapes(resolve(name))
    assert "no hash or revision is known" in capsys.readouterr().err
    with pytest.raises(zoo.ZooError, match="checksum error"):
        resolve(name, "urban")


@pytest.mark.full
@torch.no_grad()
def test_geoais_bare_state_dict_gives_what_its_own_builder_gives(hub):
    name = "maskrcnn_resnet50_fpn_geoai_solar_panels"
    build = torchvision.models.detection.maskrcnn_resnet50_fpn
    theirs = build(weights=None, weights_backbone=None, num_classes=2, **REDUCED).eval()
    condition(theirs, tensor(photo()))
    address = manifests_of(name)[0].url
    publish(hub, address, saved(theirs.state_dict()))
    for ours in (zoo.create_model(name, **REDUCED), zoo.load_model(address, **REDUCED)):
        assert_like_torchvision(ours([tensor(photo())])[0], theirs([tensor(photo())])[0], least=5)
        assert ours.label_names[1] == "solar panel" and ours._metadata.tile == 512


def test_every_published_model_shows_its_licence_and_what_pins_it_without_a_download(capsys):
    published = [manifest for manifest in manifests() if not manifest.is_official]
    assert {manifest.source for manifest in published} == {"layoutparser", "detectree2", "geoai", "restor"}
    for manifest in published:
        command("info", *manifest.models)
        printed = capsys.readouterr().out
        assert not manifest.is_permissive and manifest.licence in printed and "download is untested" in manifest.about
        assert re.search(f"{re.escape(manifest.url)}, (SHA-256|pinned by its revision|no hash or revision)", printed)


def test_list_groups_by_purpose_and_finds_tables(capsys):
    command("list", "--finds", "table")
    printed = capsys.readouterr().out
    documents = printed.partition("The layout of documents")[2]
    expected = [name for name in zoo.list_models("*layoutparser*") if re.search("publaynet|prima|tablebank", name)]
    assert sorted(re.findall(r"^\w+rcnn_\w+", documents, re.M)) == expected and len(expected) == 6
    command("list", "--all")
    titles = ["Objects in photos", "People's body surfaces", "The layout of documents", "Tree crowns"]
    assert np.diff(list(map(capsys.readouterr().out.index, titles))).min() > 0


@pytest.mark.full
@pytest.mark.usefixtures("brief_validation")
def test_a_published_file_with_external_data_runs_from_the_hub(hub, monkeypatch):
    monkeypatch.setattr("zoo.graph.external_data.MAX_INLINE_BYTES", 100_000)
    command("publish", MINI["faster"], "--repo", "me/large", "--samples", ASTRONAUT)
    assert any(name.endswith(".onnx.data") for name in hub.repos["me/large"]["main"][1])
    for runtime in ("onnxruntime", "openvino"):
        assert zoo.Predictor("hf://me/large", runtime=runtime)(ASTRONAUT).names[0] == "person"
