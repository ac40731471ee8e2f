import argparse
import re

import pytest
import safetensors.torch
import torch
from support import LITE, MINI, ROOT, SMALL, assert_agree, eager, lite, mini, photo, python, tensor

import zoo
from zoo.files import sha256
from zoo.registry.catalogue import find_spec, manifests_of
from zoo.registry.state_hash import state_hash


def test_an_unknown_model_or_setting_gets_the_nearest_names():
    assert zoo.list_models("mask*lite") == ["maskkeypointrcnn_resnet18_fpn_lite", "maskrcnn_resnet18_fpn_lite"]
    with pytest.raises(zoo.ZooError, match="Did you mean maskrcnn_resnet50_fpn "):
        zoo.create_model("mask_rcnn_resnet50_fpn")
    with pytest.raises(zoo.ZooError, match="Did you mean box_score_thresh"):
        zoo.create_model(LITE["faster"], box_score_threshold=0.5)


def test_a_checkpoint_that_does_not_fit_gets_its_keys_and_its_likely_model(tmp_path):
    torch.save(lite("mask").state_dict(), tmp_path / "a.pth")
    with pytest.raises(
        zoo.ZooError, match=rf"a\.pth does not fit.*keypoint_head\.0\.weight is missing.*{LITE['mask']}"
    ):
        zoo.create_model(LITE["keypoint"], tmp_path / "a.pth")
    with pytest.raises(zoo.ZooError, match=f"bare weights.*{LITE['mask']}"):
        zoo.load_model(tmp_path / "a.pth")


@pytest.mark.full
def test_new_classes_renew_only_the_predictors_and_a_new_process_gets_the_same(tmp_path):
    model = zoo.create_model(LITE["mask"], label_names=["cat", "dög"], bn_eps=1e-3, allow_untrained=True, **SMALL)
    old = lite("mask").state_dict()
    new = {key.rpartition(".")[0] for key, value in model.state_dict().items() if not value.equal(old[key])}
    assert {key.rpartition(".")[2] for key in new} == {"cls_score", "bbox_pred", "mask_fcn_logits"} and len(new) == 3
    zoo.save_model(model, tmp_path / "a.safetensors")
    loaded = zoo.load_model(tmp_path / "a.safetensors", allow_untrained=True)
    assert loaded.label_names[1:] == ["cat", "dög"] and loaded.backbone.body.bn1.eps == 1e-3
    found, expected = (torch.no_grad()(each)([tensor(photo())]) for each in (loaded, model))
    assert len(expected[0]["scores"])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)

    code = """
        from zoo.registry.state_hash import state_hash
        from zoo.resolving.resolve import resolve
        stored = resolve("a.safetensors")
        print(state_hash(stored.tensors), ascii(stored.metadata.labels.names[1:]), stored.metadata.spec.backbone.bn_eps)
    """
    assert python(code, cwd=tmp_path).strip() == f"{state_hash(model.state_dict())} {('cat', 'dög')!a} 0.001"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: state,
        lambda state: {"model": state, "epoch": 3, "args": argparse.Namespace(lr=1)},
        lambda state: {"state_dict": {f"module.{key}": value for key, value in state.items()}},
    ],
)
def test_wrapped_state_dicts_load(tmp_path, wrap):
    torch.save(wrap(lite("faster").state_dict()), tmp_path / "a.pt")
    model = zoo.create_model(LITE["faster"], tmp_path / "a.pt")
    torch.testing.assert_close(model.state_dict(), lite("faster").state_dict(), atol=0, rtol=0)


def test_a_pickled_model_is_refused_with_the_way_to_convert_it(tmp_path):
    torch.save(torch.nn.Linear(1, 1), tmp_path / "a.pt")
    with pytest.raises(zoo.ZooError, match=r"a\.pt: holds pickled objects.*zoo\.save_model"):
        zoo.create_model(LITE["faster"], tmp_path / "a.pt")


@pytest.mark.full
def test_other_anchors_rebuild_the_rpn_head_and_survive_saving_and_export(tmp_path):
    anchors = {"anchor_sizes": [[8], [16], [32], [64], [128]], "aspect_ratios": [0.25, 0.5, 1, 2]}
    torch.manual_seed(0)
    model = zoo.create_model(MINI["faster"], **anchors, box_score_thresh=0.005)  # new RPN, low scores
    assert model.rpn.head.cls_logits.out_channels == 4
    assert model.rpn.head.conv[0][0].weight.equal(mini("faster").rpn.head.conv[0][0].weight)
    zoo.save_model(model, tmp_path / "a.safetensors")
    assert_agree(eager(zoo.load_model(tmp_path / "a.safetensors"), photo()), eager(model, photo()))
    assert zoo.export_model(tmp_path / "a.safetensors", tmp_path / "a.pt", "static", allow_untrained=True)["detections"]
    assert zoo.Predictor(tmp_path / "a.pt").metadata["spec"]["anchor_sizes"] == ((8,), (16,), (32,), (64,), (128,))
    with pytest.raises(zoo.ZooError, match="anchor_sizes has 3 levels"):
        zoo.create_model(MINI["faster"], anchor_sizes=[[8], [16], [32]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "not a model file"), (b"PK\x03\x04", "cut short"), (b"version https://git-lfs", "LFS"), (None, "cut short")],
)
def test_damaged_files_are_named(tmp_path, content, cause):
    whole = (ROOT / "weights/resnet18_fpn_lite.safetensors").read_bytes()
    (tmp_path / "a.safetensors").write_bytes(whole[:100_000] if content is None else content)
    with pytest.raises(zoo.ZooError, match=rf"a\.safetensors: .*{cause}"):
        zoo.load_model(tmp_path / "a.safetensors")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "family: mask\nbackbone: resnet34\nfpn_chanels: 64",
            "Unknown setting 'fpn_chanels'. Did you mean fpn_channels",
        ),
        ("family: masks\nbackbone: resnet34", "Unknown family"),
        ("family: mask", "'backbone' is missing"),
        ("base: maskrcnn_resnet50_fpn\nbox_score_thresh: 5", "box_score_thresh must be a number from 0 to 1"),
        ("base: maskrcnn_resnet50_fpn\nmin_size: big", "min_size must be a whole number"),
        ("family: [", "not valid YAML"),
    ],
)
def test_a_mistake_in_a_yaml_file_is_named_by_its_key(tmp_path, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(zoo.ZooError, match=rf"mine\.yaml.*{re.escape(cause)}"):
        zoo.create_model(tmp_path / "mine.yaml", None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_yaml_file_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "a.YML").write_bytes("# größer\r\nbase: maskrcnn_resnet50_fpn\r\nbn_eps: 1e-3\r\n".encode(encoding))
    assert find_spec(tmp_path / "a.YML") == find_spec("maskrcnn_resnet50_fpn").override({"bn_eps": 0.001})


def test_the_file_of_weights_that_were_bundled_earlier_loads_and_their_tag_gives_no_others(tmp_path, monkeypatch):
    with pytest.raises(zoo.ZooError, match="has no weights 'PERSON_V1'"):
        zoo.create_model(LITE["faster"], "PERSON_V1")

    state = {key: value.contiguous() / 2 for key, value in lite("faster").state_dict().items()}
    safetensors.torch.save_file(state, tmp_path / "old.safetensors")
    manifest = manifests_of(LITE["faster"])[0]
    monkeypatch.setitem(vars(manifest), "earlier_sha256", [sha256(tmp_path / "old.safetensors")])
    model = zoo.create_model(LITE["faster"], tmp_path / "old.safetensors")
    assert model.label_names[1:] == ["person"]
    torch.testing.assert_close(model.state_dict(), state, atol=0, rtol=0)
