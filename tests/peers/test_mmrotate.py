"""mmrotate's configurations, operations and catalogue models. test_recorded.py compares its detections."""

from pathlib import Path

import numpy as np
import pytest
import rotated_ops
import torch
from agreement import largest_gaps
from recordings import config_text, images, their_results, write_checkpoint
from support import command, python, refusal, unfiltered

import zoo
from zoo.registry.catalogue import find_labels, find_spec, manifests_of
from zoo.resolving import resolve as resolving
from zoo.resolving.descriptions import describe_config
from zoo.resolving.resolve import resolve

pytestmark = pytest.mark.usefixtures("elsewhere")

ORIENTED = "orientedrcnn_resnet50_fpn_mmrotate_1x"
FASTER = "rotated_fasterrcnn_resnet50_fpn_mmrotate_1x"
BASE = "_base_ = 'mmrotate::oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py'\n"
BOX_HEAD = "_base_.model.roi_head.bbox_head"
POOLING = "_base_.model.roi_head.bbox_roi_extractor.roi_layer"


def metadata_of(text, name="config.py"):
    Path(name).write_text(text)
    return describe_config(name)


def write_box_predictor(path, meta=None):
    """Write as much of a checkpoint for DOTA as identifies it."""
    rows = {"fc_cls.bias": 16, "fc_reg.bias": 5}
    tensors = {f"roi_head.bbox_head.{key}": torch.zeros(count) for key, count in rows.items()}
    torch.save({"state_dict": tensors | {"rpn_head.rpn_cls.bias": torch.zeros(3)}, "meta": meta or {}}, path)
    return path


@pytest.mark.parametrize("project", ["mmrotate", "mmrotate0"])
def test_rotated_operations_and_proposals_are_those_of_mmcv_and_mmrotate(project):
    assert len(rotated_ops.largest_gaps(project, *their_results(f"{project}/ops"))) == 10


@pytest.mark.parametrize("case", ["oriented", "faster", "swin", "le135"])
def test_both_versions_configurations_give_the_same_model(case):
    old, new = (metadata_of(config_text(f"{project}/{case}")) for project in ("mmrotate0", "mmrotate"))
    assert old.spec == new.spec and old.spec.geometry.is_rotated and old.name.endswith("_fpn_mmrotate")


@pytest.mark.parametrize(
    ("config", "first_class", "side"),
    [
        ("r50_fpn_6x_hrsid", "ship", 800),
        ("r50_fpn_6x_rsdd", "ship", 512),
        ("r50_fpn_6x_srsdd", "Container", 1024),
        ("r50_fpn_6x_ssdd", "ship", 512),
        ("swin-tiny_fpn_1x_dota", "plane", 1024),
    ],
)
def test_a_configuration_may_build_on_mmrotates_own(config, first_class, side):
    metadata = metadata_of(f"_base_ = 'mmrotate::oriented_rcnn/oriented-rcnn-le90_{config}.py'")
    assert (metadata.labels.names[1], metadata.spec.transform.max_size) == (first_class, side)


def test_the_type_of_dataset_names_the_classes_unless_the_checkpoint_does():
    text = f"{BASE}{BOX_HEAD}.num_classes = 18\n_base_.test_dataloader.dataset.type = 'DOTAv2Dataset'"
    metadata = metadata_of(text)
    assert metadata.labels.names[-4:] == ("helicopter", "container-crane", "airport", "helipad")
    assert "DOTAv2Dataset" in metadata.names_from
    names = tuple("abcdefghijklmno")
    path = write_box_predictor("a.pth", {"config": config_text("mmrotate0/oriented"), "CLASSES": names})
    metadata = resolve(path).metadata
    assert (metadata.labels.names[1:], metadata.credit) == (names, "Converted from mmrotate.")


def test_a_dict_that_code_fills_is_refused_only_if_the_model_uses_it():
    update = "extra = dict(depth=101)\nextra.update({key: 1 for key in 'ab'})\n"
    assert metadata_of(f"{BASE}{update}optim_wrapper = dict(custom_keys=extra)").spec == find_spec(ORIENTED)
    with pytest.raises(zoo.ZooError, match="depth is <the result of line 3>"):
        metadata_of(f"{BASE}{update}model = dict(backbone=extra)")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (f"{BOX_HEAD}.bbox_coder.proj_xy = False", "proj_xy = False"),
        (f"{BOX_HEAD}.bbox_coder.angle_version = 'r360'", "angle_version = 'r360'"),
        (f"{BOX_HEAD}.bbox_coder.add_ctr_clamp = True", "add_ctr_clamp = True"),
        (f"{BOX_HEAD}.bbox_coder.type = 'DeltaXYWHTHBBoxCoder'", "only DeltaXYWHTRBBoxCoder"),
        (f"del {POOLING}.clockwise", "clockwise = False"),
        (f"{POOLING}.sample_num = 0", "sample_num = 0"),
        ("_base_.model.rpn_head.bbox_coder.target_stds = [1] * 6", "target_stds = [1, 1, 1, 1, 1, 1]"),
        ("_base_.model.test_cfg.rcnn.nms.type = 'nms'", "only nms_rotated"),
        ("_base_.test_dataloader.dataset.pipeline[1].keep_ratio = False", "keep_ratio = False"),
        ("model = dict(_delete_=True, type='RotatedRetinaNet')", "a one-stage detector"),
    ],
)
def test_a_setting_that_cannot_be_reproduced_is_refused_by_name(change, cause):
    Path("config.py").write_text(BASE + change)
    assert cause in refusal("info", "config.py")


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ("roi_trans/roi-trans-le90_r50_fpn_1x_dota.py", "RoI Transformer"),
        ("redet/redet-le90_re50_refpn_1x_dota.py", "ReDet"),
        ("gliding_vertex/gliding-vertex-rbox_r50_fpn_1x_dota.py", "Gliding Vertex"),
        ("gliding_vertex/gliding-vertex-qbox_r50_fpn_1x_dota.py", "Gliding Vertex"),
    ],
)
def test_mmrotates_other_models_are_refused_by_name(config, name):
    Path("config.py").write_text(f"_base_ = 'mmrotate::{config}'")
    assert name in refusal("info", "config.py")


def test_an_rpn_of_version_0_3_that_misreads_its_own_angles_is_refused():
    with pytest.raises(zoo.ZooError, match="version = 'oc'"):
        metadata_of(config_text("mmrotate0/oriented") + "\ndel model.rpn_head.version")


def test_detectron2s_rotated_models_are_refused_by_name():
    with pytest.raises(zoo.ZooError, match="RRPN"):
        metadata_of(config_text("detectron2/anchors").replace("NAME: RPN", "NAME: RRPN"), "config.yaml")


def test_a_checkpoint_without_a_configuration_is_known_by_a_models_name_or_by_its_hash(monkeypatch):
    path = write_box_predictor("a.pth")
    assert "rcnn-zoo list --source mmrotate" in refusal("info", path)
    assert resolve(FASTER, path).metadata.spec == find_spec(FASTER)
    monkeypatch.setattr(resolving, "digest", lambda *_: manifests_of(ORIENTED)[1].sha256)
    metadata = resolve(path).metadata
    assert (metadata.name, metadata.labels) == (ORIENTED, find_labels("dota"))


def test_an_upright_checkpoint_of_mmdetection_is_a_start_for_rotated_boxes(tmp_path):
    tensors = resolve(write_checkpoint("mmdetection/mask", tmp_path), family="oriented").tensors
    deltas = np.asarray(tensors["roi_heads.box_predictor.bbox_pred.bias"]).reshape(4, 5)
    assert deltas[1:, :4].all() and not deltas[0].any()


def test_list_and_info_show_dotas_figure_as_dotas(capsys):
    command("list", "--task", "rotated")
    printed = capsys.readouterr().out
    names = [word for word in printed.split() if word in zoo.list_models()]
    assert names[:4] == [ORIENTED, FASTER, "orientedrcnn_mobilenet_v4_fpn_nano", "orientedrcnn_resnet18_fpn_lite"]
    command("list", "--finds", "ship,small_vehicle,large-vehicle", "--source", "mmrotate")
    command("info", ORIENTED)
    printed += capsys.readouterr().out
    assert printed.count("DOTA mAP50") == 4 and "rotated ap" not in printed.lower() and "academic use only" in printed


@pytest.mark.full
@pytest.mark.parametrize("case", ["mmrotate0/oriented", "mmrotate/faster"])
def test_an_onnx_file_made_without_torch_gives_what_mmrotate_gave(case, tmp_path):
    python(
        "from zoo.cli import main; main()",
        "convert",
        write_checkpoint(case, tmp_path),
        "-o",
        "a.onnx",
        without=["torch"],
    )
    largest_gaps(unfiltered("a.onnx"), images(), their_results(case))


@pytest.mark.full
def test_the_comparison_fails_for_any_convention_that_is_wrong(tmp_path):
    case = "mmrotate/le135"
    path = write_checkpoint(case, tmp_path)
    for mistake in ({"proposal_angles": "le90"}, {"clip_centres": False}, {"bbox_angle_weight": 9.0}):
        with pytest.raises(AssertionError):
            largest_gaps(unfiltered(path, runtime="torch", **mistake), images()[:1], their_results(case)[:1])
