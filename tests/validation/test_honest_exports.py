"""Validation must pass every correct export, whatever its photos and settings."""

import pytest
from scenes import scenes
from support import CONVENTIONS, FEW_LEVELS, LITE, MINI, MINI_BOTH, SHARED, SMALL

import zoo

COCO = sorted(SHARED.glob("data/coco/val/*.jpg"))
CASCADE = {"cascade_iou_thresh": [0.6, 0.7]}
FEW_BOXES = {"rpn_post_nms_top_n_test": 100, "box_detections_per_img": 10}
PASTED = {"size": (240, 320), "batch": 2, "paste_masks": True, "tunable": True}
# The model, suffix, settings of the model and options of the export.
EXPORTS = [
    (LITE["mask"], ".onnx", SMALL | FEW_BOXES, {"opset": 21}),
    (LITE["faster"], ".pt", SMALL | {"box_score_thresh": 0.3}, {}),
    (MINI["faster"], ".pt", {"min_size": 96, "max_size": 128, "box_detections_per_img": 3}, {"preset": "static"}),
    (MINI["faster"], ".onnx", {"box_nms_thresh": 0.7}, {"precision": "fp16"}),
    (MINI["mask"], ".onnx", {}, {"precision": "fp16", "opset": 11}),
    (
        MINI["mask"],
        ".onnx",
        CONVENTIONS | FEW_LEVELS | {"cascade_iou_thresh": [0.6]},
        PASTED | {"precision": "int8", "opset": 16},
    ),
    (LITE["keypoint"], ".onnx", SMALL | FEW_BOXES | {"backbone_norm": "batch"}, {"precision": "int8", "opset": 13}),
    (MINI["faster"], ".pt", {"box_score_thresh": 0.0, "box_detections_per_img": 300}, {}),
    (MINI["mask"], ".pt", {"min_size": 640, "max_size": 1000}, {"preset": "dynamic-size"}),
    (MINI["keypoint"], ".pt", {"box_score_thresh": 0.5}, {"tunable": True}),
    (MINI["mask"], ".pt", {"box_nms_thresh": 0.3, "rpn_nms_thresh": 0.9}, {"size": (427, 640), "paste_masks": True}),
    (MINI_BOTH, ".pt", CASCADE, {"batch": 3}),
]
QUICK = (2,)


def photos_for(number):
    """Return an export's own photos. The lite models have COCO's, where they are at hand."""
    has_coco = COCO and EXPORTS[number][0] in LITE.values()
    return COCO[10 * number : 10 * number + 10] if has_coco else scenes(10, seed=number)


@pytest.mark.parametrize(
    "number", [each if each in QUICK else pytest.param(each, marks=pytest.mark.full) for each in range(len(EXPORTS))]
)
def test_an_honest_export_passes(tmp_path, number):
    name, suffix, settings, options = EXPORTS[number]
    model = zoo.create_model(name, **settings)
    report = zoo.export_model(model, tmp_path / f"model{suffix}", samples=photos_for(number), **options)
    print({key: report.get(key) for key in ("detections", "excused_ties", "means", "bias", "changed_by_batch")})
    assert report["detections"] >= 3 and report["warnings"] == []
    assert "cpu_graph" not in report or report["cpu_graph"]["passed"]
