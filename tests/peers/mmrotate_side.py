"""What the environments of both versions of mmrotate do."""

import cases
import mmcv.ops
import numpy as np
import peer_side
import rotated_ops
import torch

TIMED_CANDIDATES = 1000  # the scores above the threshold, as in a crowded aerial tile


def model_changes(options, size):
    """The changes to a configuration. A timed model keeps its own numbers of proposals and detections."""
    return {} if size == cases.AERIAL_SIZE else {f"model.{key}": value for key, value in options.items()}


def put_tensors(model, cfg, folder, size, detections):
    """Load random tensors. For a timed model, also raise the score threshold, which a third of their scores pass."""
    hook = model.rpn_head.register_forward_pre_hook(_run_on_all_levels)
    peer_side.put_tensors(model, "random", None, None, folder, detections, in_place=True)
    hook.remove()
    if size != cases.AERIAL_SIZE:
        return
    logits = []
    hook = model.roi_head.bbox_head.fc_cls.register_forward_hook(lambda _, __, output: logits.append(output))
    detections(peer_side.images(folder.parents[1])[0])
    hook.remove()
    threshold = float(logits[0].softmax(1)[:, :-1].flatten().topk(TIMED_CANDIDATES).values[-1])
    cfg.model.test_cfg.rcnn.score_thr = model.roi_head.test_cfg.score_thr = threshold


def _run_on_all_levels(rpn_head, inputs):
    """Have the RPN scaled on all levels at once. Scaled on the first, it would propose wild boxes on the others."""
    rpn_head.forward_single(torch.cat([torch.nn.functional.interpolate(level, (16, 16)) for level in inputs[0]]))


def save_ops(folder, decode_proposals):
    def roi_align_rotated(features, rois, size, scale, samples, aligned):
        return mmcv.ops.roi_align_rotated(features, rois, size, scale, samples, aligned, True)  # clockwise

    def nms_rotated(boxes, scores, threshold):
        return mmcv.ops.nms_rotated(boxes, scores, threshold)[1]

    results = rotated_ops.run(mmcv.ops.box_iou_rotated, nms_rotated, roi_align_rotated, decode_proposals)
    cases.save_results(folder / "results.npz", [results])


def class_names(cfg):
    return tuple(f"class {index}" for index in range(cfg.model.roi_head.bbox_head.num_classes))


def bgr(image):
    return np.ascontiguousarray(image[:, :, ::-1])
