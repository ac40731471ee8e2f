"""The model follows a file through its ties, and nowhere else."""

import numpy as np
import pytest
import torch
from support import MINI_BOTH, SMALL, differences, photo

import zoo
from zoo.validation.probes import Probe
from zoo.validation.reference import Reference

PHOTO = Probe("a photo", photo())
BLANK = Probe("a blank image", np.full((400, 400, 3), 120, np.uint8), is_photo=False)
THRESHOLDS = {"score_threshold": 0.0, "nms_threshold": 0.5}


def new_model(**settings):
    return zoo.create_model(MINI_BOTH, **{"box_detections_per_img": 8} | settings)


def noise_like(values, size):
    return size * (2 * torch.rand(values.shape, generator=torch.Generator().manual_seed(0)) - 1)


def count_differences(model, stand_in, probe, objectness=()):
    """Between a stand-in for a file and the model, as it is and with its ties broken like the stand-in's."""
    found = Reference(stand_in)(probe, THRESHOLDS)
    assert len(found["scores"]) == 8
    reference = Reference(model)
    plain = reference(probe, THRESHOLDS)
    aimed = reference.with_ties_like(probe, THRESHOLDS, found, list(objectness))
    return [len(list(differences(found, each))) for each in (plain, aimed)]


@pytest.mark.parametrize(("error", "is_rounding"), [(5e-5, True), (1e-2, False)])
def test_a_keypoint_follows_the_file_only_where_the_heatmap_ties(error, is_rounding):
    def two_peaks(left_lead):
        def hook(layer, inputs, heatmaps):
            heatmaps = torch.zeros_like(heatmaps)
            heatmaps[:, :, 24:32, 10:18] = 5 + left_lead
            heatmaps[:, :, 24:32, 38:46] = 5
            return heatmaps

        return hook

    model, stand_in = new_model(), new_model()
    model.roi_heads.keypoint_predictor.register_forward_hook(two_peaks(error))
    stand_in.roi_heads.keypoint_predictor.register_forward_hook(two_peaks(-error))
    plain, aimed = count_differences(model, stand_in, PHOTO)
    assert plain >= 4 and (aimed == 0 if is_rounding else aimed >= 4)


@pytest.mark.parametrize(("error", "is_rounding"), [(1e-4, True), (1e-1, False)])
def test_anchors_follow_the_file_only_where_they_tie(error, is_rounding):
    objectness = []

    def all_equal(layer, inputs, logits):
        return torch.zeros_like(logits)

    def rounded(head, inputs, outputs):
        logits = [level + noise_like(level, error) for level in outputs[0]]
        objectness.extend(level[0].permute(1, 2, 0).flatten().numpy() for level in logits)
        return logits, outputs[1]

    model, stand_in = new_model(), new_model()
    for each in (model, stand_in):
        each.rpn.head.cls_logits.register_forward_hook(all_equal)
    stand_in.rpn.head.register_forward_hook(rounded)
    plain, aimed = count_differences(model, stand_in, BLANK, objectness)
    assert plain >= 4 and (aimed == 0) == is_rounding


@pytest.mark.parametrize(("error", "is_rounding"), [(1e-5, True), (1e-1, False)])
def test_boxes_follow_the_file_only_where_their_scores_tie(error, is_rounding):
    def scored(size):
        return lambda layer, inputs, logits: noise_like(logits, size)

    model, stand_in = new_model(heads=[]), new_model(heads=[])
    model.roi_heads.box_predictor.cls_score.register_forward_hook(scored(-error))
    stand_in.roi_heads.box_predictor.cls_score.register_forward_hook(scored(error))
    plain, aimed = count_differences(model, stand_in, PHOTO)
    assert plain >= 4 and (aimed == 0) == is_rounding


@pytest.mark.full
def test_the_reference_lite_keypoint_model_exports(shared, tmp_path):
    """It finds people in a blank image, where all its anchors tie."""
    weights = shared / "reference" / "resnet18_fpn_lite.safetensors"
    model = zoo.create_model("keypointrcnn_resnet18_fpn_lite", weights, **SMALL)
    report = zoo.export_model(model, tmp_path / "a.onnx")
    batch = report["batches"][2]
    assert "blank" in batch["pictures"][1] and batch["detections"][1] and report["detections"] >= 20


@pytest.mark.full
def test_the_reference_resnet50_keypoint_model_exports_for_the_cpu(reference, tmp_path):
    model = reference.build("keypointrcnn_resnet50_fpn")
    model.transform.min_size, model.transform.max_size = (192,), 256
    model.rpn._post_nms_top_n["testing"], model.roi_heads.detections_per_img = 30, 2
    assert zoo.export_model(model, tmp_path / "a.onnx", target="cpu")["detections"] >= 8
