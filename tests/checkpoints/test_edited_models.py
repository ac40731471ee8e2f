"""An edit to a model is kept, or refused by name. It is never lost."""

import copy
from unittest.mock import Mock

import pytest
import torch
import torch.nn.functional as F
from shapes import write_shapes
from support import (
    FEW_LEVELS,
    MINI,
    SMALL,
    arrays,
    assert_agree,
    command,
    differences,
    eager,
    mini,
    photo,
    refusal,
    tensor,
    unfiltered,
)
from torch import nn
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from twins import assert_like_torchvision, stock, torchvision_lite

import zoo
from zoo.live_models import rebuilding
from zoo.live_models.edit import Change, Edit

ONE_LEVEL_CASCADE = {"skipped_levels": 3, "cascade_iou_thresh": [0.6], "box_score_thresh": 0.01}


class GeluHead(TwoMLPHead):
    def forward(self, x):
        return F.gelu(self.fc7(F.gelu(self.fc6(x.flatten(1)))))


def aligned_pooler(model):
    model.roi_heads.box_roi_pool.aligned = True


def silu(model):
    model.backbone.body.layer2[0].relu = nn.SiLU()


def relu6(model):
    model.roi_heads.mask_predictor.relu = nn.ReLU6()


def other_eps(model):
    model.backbone.body.layer1[0].bn1.eps = 0.1


def added_layer(model):
    model.roi_heads.mask_head.append(nn.Conv2d(16, 16, 1))


def own_forward(model):
    first = model.roi_heads.box_head.fc6
    head = GeluHead(first.in_features, first.out_features)
    head.load_state_dict(model.roi_heads.box_head.state_dict())
    model.roi_heads.box_head = head


def hook_on_a_layer(model):
    model.backbone.body.layer1[0].bn1.register_forward_hook(lambda module, inputs, output: output * 0.9)


def hook_on_the_model(model):
    def best_only(module, inputs, results):
        return [{key: values[:1] for key, values in result.items()} for result in results]

    model.register_forward_hook(best_only)


def score_filter(model):
    def confident_only(module, inputs, results):
        for result in results:
            result.update({key: values[result["scores"] > 0.3] for key, values in result.items()})

    model.register_forward_hook(confident_only)


def rarely_acting_subclass(model):
    class WithoutHugeBoxes(type(model)):
        def forward(self, images):
            results = super().forward(images)
            return [{key: values[each["boxes"][:, 2] < 3000] for key, values in each.items()} for each in results]

    model.__class__ = WithoutHugeBoxes


EDITS = [
    (score_filter, "the model's own forward, returns different boxes"),
    (rarely_acting_subclass, "the model has its own forward"),
    (silu, "backbone.body.layer2.0.relu is a SiLU, not a ReLU"),
    (relu6, "roi_heads.mask_predictor.relu is a ReLU6"),
    (other_eps, r"backbone.body.layer1.0.bn1 has eps 0.1|one eps throughout"),
    (added_layer, r"roi_heads.mask_head.2|mask_head.2.weight"),
    (own_forward, "roi_heads.box_head computes a different output"),
    (hook_on_a_layer, "backbone.body.layer1.0.bn1 computes a different output"),
    (hook_on_the_model, "the model's own forward, returns different boxes"),
]


def edited(*edits, **settings):
    model = zoo.load_model(MINI["mask"], **settings)
    for edit in edits:
        edit(model)
    return model


@pytest.fixture
def searches(monkeypatch):
    monkeypatch.setattr(rebuilding, "_compared", Mock(wraps=rebuilding._compared))
    return rebuilding._compared


def test_an_edit_holds_its_place_and_both_values():
    edit = rebuilding.rebuild(edited(relu6)).edit
    assert edit == Edit(Change.LAYER_TYPE, "roi_heads.mask_predictor.relu", found="ReLU6", expected="ReLU")
    assert edit.part == "mask_predictor"


def test_predictor_searches_a_torchvision_model_once_and_ours_not_at_all(searches):
    zoo.Predictor(edited(silu))
    assert searches.call_count == 0
    zoo.Predictor(torchvision_lite("faster", **SMALL))
    assert searches.call_count == 1


@pytest.mark.parametrize(
    ("edits", "settings", "suffix", "target"),
    [
        ([aligned_pooler, silu, own_forward], {}, ".pt", None),
        pytest.param([aligned_pooler, silu, hook_on_a_layer, own_forward], {}, ".onnx", "edge", marks=pytest.mark.full),
        pytest.param([silu, other_eps], ONE_LEVEL_CASCADE, ".pt2", None, marks=pytest.mark.full),
    ],
)
def test_an_export_gives_the_edited_models_detections(tmp_path, searches, edits, settings, suffix, target):
    settings = FEW_LEVELS | {"heads": []} | settings
    model, path, image = edited(*edits, **settings), tmp_path / f"a{suffix}", photo(240, 320)
    report = zoo.export_model(model, path, size=(240, 320), batch=1, target=target)
    found = arrays(unfiltered(path)(image))
    assert_agree(found, eager(model, image), least=3)
    assert list(differences(found, eager(edited(**settings), image)))
    assert report["edit"].startswith("backbone.body.layer")
    assert searches.call_count == 1
    assert "was exported from an edited model (backbone.body.layer" in refusal("validate", path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (hook_on_the_model, "the model's own forward, or a hook on it, changes what its parts give"),
        (hook_on_a_layer, "cannot capture this model as torchscript. The model is edited: backbone.body.layer1.0.bn1"),
    ],
)
def test_an_edit_that_a_file_cannot_hold_fails_the_export_by_name(tmp_path, edit, cause):
    with pytest.raises(zoo.ZooError, match=cause):
        zoo.export_model(edited(edit), tmp_path / "a.pt", "static")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("edit", "cause"), [(aligned_pooler, "roi_heads.box_roi_pool has aligned True"), *EDITS])
def test_save_model_refuses_an_edit_by_name(tmp_path, edit, cause):
    with pytest.raises(zoo.ZooError, match=f"cannot be saved: .*({cause})"):
        zoo.save_model(edited(edit), tmp_path / "a.safetensors")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.full
@pytest.mark.parametrize(
    ("edits", "parts"),
    [([other_eps, relu6], ("backbone", "mask_predictor")), ([hook_on_a_layer, own_forward], ("backbone", "box_head"))],
)
@torch.no_grad()
def test_from_torchvision_keeps_an_edited_part_as_it_is(edits, parts):
    theirs, image = torchvision_lite("mask", **SMALL), [tensor(photo(448, 448))]
    for edit in edits:
        edit(theirs)
    ours = zoo.from_torchvision(theirs)
    assert ours._metadata.spec.own_modules == parts
    assert_like_torchvision(ours(image)[0], theirs(image)[0])


@pytest.mark.full
@pytest.mark.parametrize(("edit", "cause"), [edit for edit in EDITS if "own forward" in edit[1]])
def test_from_torchvision_refuses_an_edit_by_name(edit, cause):
    theirs = torchvision_lite("mask")
    edit(theirs)
    with pytest.raises(zoo.ZooError, match=f"cannot be converted: .*({cause})"):
        zoo.from_torchvision(theirs)


@pytest.mark.full
def test_from_torchvision_sees_other_anchors_and_box_arithmetic_in_a_model_that_finds_nothing():
    theirs = torchvision_lite("faster", box_score_thresh=1.0)
    assert zoo.from_torchvision(theirs).roi_heads.score_thresh == 1.0
    theirs.rpn.min_size = 12
    assert zoo.from_torchvision(theirs).rpn.min_size == 12
    theirs.rpn.anchor_generator.cell_anchors[0] += 0.5
    with pytest.raises(zoo.ZooError, match="rpn computes a different output"):
        zoo.from_torchvision(theirs)
    theirs = torchvision_lite("faster", box_score_thresh=1.0)
    theirs.roi_heads.box_coder.bbox_xform_clip = 0.0
    with pytest.raises(zoo.ZooError, match=r"roi_heads.*returns different boxes"):
        zoo.from_torchvision(theirs)


def with_dropout(model):
    model.roi_heads.box_head.append(nn.Dropout())


def trainable_norm(model):
    model.backbone.body.bn1 = nn.BatchNorm2d(16)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [(aligned_pooler, "aligned"), (silu, "SiLU"), (with_dropout, "Dropout"), (trainable_norm, "bn1 is a BatchNorm2d")],
)
def test_train_refuses_an_edit_by_name_before_it_starts(tmp_path, edit, cause):
    with pytest.raises(zoo.ZooError, match=f"cannot be trained: .*{cause}"):
        zoo.train(edited(edit), write_shapes(tmp_path / "data", 3), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.full
def test_assigned_settings_and_edits_that_change_no_result_are_saved(tmp_path):
    model = edited(with_dropout).eval()
    model.roi_heads.nms_thresh = 0.7
    model.transform.min_size = [256]
    seen = {}
    model.backbone.register_forward_hook(lambda module, inputs, output: seen.update(output))
    model.criterion = nn.CrossEntropyLoss()
    model.last_losses = {"loss": model.rpn.head.cls_logits.bias.sum()}
    random_state = torch.get_rng_state()
    zoo.save_model(model, tmp_path / "a.safetensors")
    assert torch.get_rng_state().equal(random_state)
    assert_agree(eager(zoo.load_model(tmp_path / "a.safetensors"), photo()), eager(model, photo()), least=10)
    model.transform.min_size = 256
    assert "edit" not in zoo.export_model(model, tmp_path / "a.pt", "static")


@pytest.mark.full
def test_synchronised_norms_and_a_head_that_is_switched_off_are_converted():
    theirs = nn.SyncBatchNorm.convert_sync_batchnorm(stock("maskrcnn_resnet50_fpn_v2", num_classes=2))
    theirs.roi_heads.mask_predictor = None
    assert zoo.from_torchvision(theirs)._metadata.name == "fasterrcnn_resnet50_fpn_v2"


def test_predictor_refuses_to_leave_out_the_models_own_forward():
    with pytest.raises(zoo.ZooError, match="its own forward or the hooks on it"):
        zoo.Predictor(edited(hook_on_the_model))


@pytest.mark.parametrize("background", ["__background__", "background"])
def test_names_that_start_with_the_background_keep_the_trained_predictor(background):
    model = zoo.create_model(MINI["mask"], label_names=[background, "walker"])
    assert model.label_names == ["__background__", "walker"]
    assert_agree(eager(model, photo()), eager(mini("mask"), photo()), least=3)


@pytest.mark.full
def test_layers_that_were_reset_are_exported_only_once_trained_or_when_told(tmp_path):
    model, path = zoo.create_model(MINI["faster"], label_names=["cat", "dog"]), tmp_path / "a.pt"
    zoo.save_model(copy.deepcopy(model).half(), tmp_path / "a.safetensors")
    with pytest.raises(zoo.ZooError, match=r"box_predictor\.cls_score.*were reset.*allow_untrained=True"):
        zoo.export_model(model.bfloat16().float(), path)
    assert "were reset" in refusal("export", tmp_path / "a.safetensors", "-o", path)
    assert "were reset" in refusal("export", MINI["faster"], "--set", "label_names=[cat, dog]", "-o", path)
    assert not path.exists()

    command("export", tmp_path / "a.safetensors", "-o", path, "--preset", "static", "--allow-untrained")
    assert "were reset and are untrained" in zoo.Predictor(path).metadata["validation"]["warnings"][0]
    target = {"boxes": torch.tensor([[20.0, 15, 360, 370]]), "labels": torch.tensor([2])}
    sum(model([tensor(photo())], [target]).values()).backward()
    torch.optim.SGD(model.parameters(), 1e-3).step()
    assert zoo.export_model(model, path, "static")["warnings"] == []
