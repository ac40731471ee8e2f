"""The operations on rotated boxes, against shapely and the upright ones. tests/peers compares them with mmcv."""

import math

import numpy as np
import pytest
import shapely
import shapely.affinity
import torch
import torch.nn.functional as F
import torchvision
from variants import assert_all_give, random_boxes, variants

from zoo import ops
from zoo.boxes import rotated as in_numpy
from zoo.ops import rotated_boxes as rotated
from zoo.ops.edge.capture import Capture, edge_forms
from zoo.ops.rotated_pooling import MultiScaleRoIAlignRotated
from zoo.ops.rotated_suppression import rotated_nms_by_class


def random_rotated(count, extent=100.0, longest=50.0):
    angles = (torch.rand(count, 1) - 0.5) * 4 * math.pi
    return torch.cat([torch.rand(count, 2) * extent, torch.rand(count, 2) * longest + 0.5, angles], 1)


def polygons(boxes):
    """shapely turns from x towards y, which is clockwise in an image."""
    upright = [shapely.box(x - w / 2, y - h / 2, x + w / 2, y + h / 2) for x, y, w, h, _ in boxes.tolist()]
    turned = [
        shapely.affinity.rotate(*each, use_radians=True) for each in zip(upright, boxes[:, 4].tolist(), strict=True)
    ]
    return np.array(turned, object)


def shapely_iou(first, second):
    a, b = polygons(first)[:, None], polygons(second)
    shared = shapely.area(shapely.intersection(a, b, grid_size=1e-9))
    return torch.from_numpy(shared / (shapely.area(a) + shapely.area(b) - shared)).float()


def assert_same_rectangles(first, second, atol=1e-3):
    assert len(first) == len(second) > 0
    assert shapely.hausdorff_distance(polygons(first), polygons(second)).max() < atol


def quarter_turned(boxes):
    """The same rectangles, in another spelling."""
    return torch.cat([boxes[:, [0, 1, 3, 2]], boxes[:, 4:] + math.pi / 2], 1)


@pytest.fixture(scope="module")
def ious():
    return variants(ops.box_iou_rotated, random_rotated(5), random_rotated(7), dynamic=[[0], [0]])


@pytest.mark.full
def test_iou_is_shapelys(ious):
    first, second = random_rotated(60), random_rotated(50)
    expected = shapely_iou(first, second)
    assert (expected > 0.1).sum() > 100
    assert_all_give(ious, (first, second), expected, atol=2e-6)
    assert_all_give(ious, (first[:0], second), expected[:0])
    np.testing.assert_allclose(in_numpy.rotated_iou(first.numpy(), second.numpy()), expected, atol=1e-6)


@pytest.mark.full
@pytest.mark.parametrize("angle", [0, 1e-4, 0.3, math.pi / 4, math.pi / 2])
def test_iou_of_equal_touching_nested_and_parallel_boxes(ious, angle):
    in_own_frame = torch.tensor([[0.0, 0, 40, 10], [40, 0, 40, 10], [0, 10, 40, 10], [0, 0, 20, 5], [10, 0, 40, 10]])
    x, y = rotated.rotate(in_own_frame[:, :1], in_own_frame[:, 1:2], torch.tensor(float(angle)))
    boxes = torch.cat([x + 50, y + 70, in_own_frame[:, 2:], torch.full((5, 1), float(angle))], 1)
    for spelling in (boxes[:1], quarter_turned(boxes[:1])):
        assert_all_give(ious, (spelling, boxes), torch.tensor([[1, 0, 0, 0.25, 0.6]]), atol=2e-6)
    assert_all_give(ious, (torch.zeros(1, 5), torch.cat([boxes, torch.zeros(1, 5)])), torch.zeros(1, 6))


def test_corners_go_clockwise_from_the_top_left():
    boxes = torch.tensor([[50, 50, 40, 10, 0], [50, 50, 40, 10, math.pi / 2]])
    expected = torch.tensor([[[30.0, 45], [70, 45], [70, 55], [30, 55]], [[55, 30], [55, 70], [45, 70], [45, 30]]])
    assert_all_give(variants(ops.rotated_corners, boxes, dynamic=[[0]]), (boxes,), expected, atol=1e-5)
    np.testing.assert_allclose(in_numpy.corners_of(boxes.numpy()), expected, atol=1e-5)


def test_every_spelling_has_one_canonical_form_in_torch_and_numpy():
    boxes = random_rotated(200)
    canonical = rotated.long_side_first(boxes)
    assert_same_rectangles(canonical, boxes)
    assert (canonical[:, 2] >= canonical[:, 3]).all() and (canonical[:, 4].abs() <= math.pi / 2).all()
    torch.testing.assert_close(rotated.long_side_first(quarter_turned(boxes)), canonical)
    np.testing.assert_allclose(in_numpy.canonical(boxes.numpy()), canonical, atol=1e-5)


def test_rounding_does_not_choose_the_angle_of_a_tall_upright_box():
    boxes = torch.tensor([[5, 5, 2, 8, error] for error in (-1e-6, 0, 1e-6)])
    for angles in (rotated.long_side_first(boxes)[:, 4], in_numpy.canonical(boxes.numpy())[:, 4]):
        assert angles.tolist() == pytest.approx([-math.pi / 2] * 3, abs=1e-5)


def test_an_unequal_scale_stretches_a_thin_box_as_a_line_in_any_spelling():
    scale = torch.tensor([2.0, 1.0])
    line = torch.tensor([[10, 10, 20 * math.sqrt(2), 1e-3, math.pi / 4]])
    expected = torch.tensor([[20, 10, math.hypot(40, 20), 0, math.atan2(20, 40)]])
    assert_same_rectangles(rotated.rescale_rotated_boxes(line, scale), expected, atol=2e-3)
    boxes = random_rotated(50)
    scaled = rotated.rescale_rotated_boxes(boxes, scale)
    assert_same_rectangles(rotated.rescale_rotated_boxes(quarter_turned(boxes), scale), scaled)
    assert_same_rectangles(torch.from_numpy(in_numpy.transformed(boxes.numpy(), np.diag([2, 1]), 0)), scaled)


def round_trip(boxes, references):
    weights = (10.0, 10.0, 5.0, 5.0, 8.0)
    deltas = ops.encode_rotated_boxes(boxes, references, weights)
    return deltas, ops.decode_rotated_boxes(deltas, references, weights)


def test_deltas_decode_to_the_same_rectangle_and_never_turn_far():
    boxes, references = random_rotated(100) + torch.tensor([0, 0, 5, 5, 0]), random_rotated(100) + 5
    deltas, decoded = round_trip(boxes, references)
    assert_same_rectangles(decoded, boxes)
    assert deltas[:, 4].abs().max() <= 8 * math.pi / 4 + 1e-4
    every = variants(round_trip, boxes[:5], references[:5], dynamic=[[0], [0]])
    assert_all_give(every, (boxes, references), (deltas, decoded), atol=1e-3)


def test_midpoint_offsets_decode_to_the_same_rectangle():
    upright = random_boxes(20) + torch.tensor([0, 0, 2, 2])
    boxes = torch.cat([rotated.from_upright(upright), random_rotated(100)])
    anchors = random_boxes(120) + torch.tensor([0, 0, 20, 20])
    deltas = rotated.encode_midpoint_offsets(boxes, anchors)
    assert_same_rectangles(rotated.decode_midpoint_offsets(deltas, anchors, False), boxes)
    torch.testing.assert_close(deltas[:20, :4], ops.encode_boxes(upright, anchors[:20]))
    torch.testing.assert_close(deltas[:20, 4:], torch.ones(20, 2))


def greedy(boxes, scores, groups, threshold):
    iou = shapely_iou(boxes, boxes) * (groups[:, None] == groups)
    assert (iou - threshold).abs().min() > 1e-5 or not threshold  # no tie
    kept = []
    for index in scores.argsort(descending=True, stable=True).tolist():
        if not (iou[index, kept] > threshold).any():
            kept.append(index)
    return torch.tensor(kept)


def nms_in_groups(boxes, scores, groups):
    return ops.batched_nms_rotated(boxes, scores, groups, 0.2)


@pytest.fixture(scope="module")
def suppressions():
    example = random_rotated(9), torch.rand(9), torch.zeros(9, dtype=torch.int64)
    return variants(nms_in_groups, *example, dynamic=[[0]] * 3, loops=1)


@pytest.mark.full
@pytest.mark.parametrize("names", [[0], [-7, 3, 10**9]])
def test_nms_is_greedy_within_each_group_and_breaks_ties_by_index(suppressions, names):
    boxes, scores = random_rotated(150), (torch.rand(150) * 20).round()
    groups = torch.tensor(names)[torch.randint(len(names), [150])]
    expected = greedy(boxes, scores, groups, 0.2)
    assert 20 < len(expected) < 130
    assert_all_give(suppressions, (boxes, scores, groups), expected)


@pytest.mark.full
def test_nms_settles_a_chain_of_any_length(suppressions):
    steps = torch.arange(400.0)[:, None]
    boxes = torch.tensor([0, 0, 30, 4, math.pi / 4]) + steps * torch.tensor([11, 11, 0, 0, 0])
    assert_all_give(suppressions, (boxes, -steps[:, 0], torch.zeros(400).long()), torch.arange(0, 400, 2))


@pytest.mark.full
def test_nms_of_nothing_and_of_unusable_values(suppressions):
    groups = torch.zeros(5, dtype=torch.int64)
    assert_all_give(suppressions, (torch.zeros(0, 5), torch.zeros(0), groups[:0]), groups[:0])
    boxes = torch.tensor([[5.0, 5, 8, 4, 1]]).repeat(5, 1)
    boxes[2, 0] = math.nan
    scores = torch.tensor([-math.inf, math.nan, 0.9, 0.5, 0.4])
    assert_all_give(suppressions, (boxes, scores, groups), torch.tensor([2, 3]))
    assert_all_give(suppressions, (boxes, torch.full([5], -math.inf), groups), groups[:0])


def test_nms_at_a_threshold_of_zero_keeps_boxes_that_are_apart():
    boxes = torch.tensor([100, 100, 90, 3, 0.7]) + torch.arange(12.0)[:, None] * torch.tensor([-4, 4, 0, 0, 0])
    assert ops.nms_rotated(boxes, torch.rand(12), 0.0).numel() == 12


def test_the_images_of_a_batch_are_suppressed_apart_also_in_the_edge_form():
    boxes, scores = random_rotated(120).reshape(2, 60, 5), torch.rand(2, 60)
    scores[1, :20] = -math.inf
    classes, threshold = torch.arange(2).repeat(30), torch.tensor(0.2)
    results = [rotated_nms_by_class(boxes, scores, classes, threshold, 60)]
    edge_inputs = boxes, scores.clamp(min=-1e9), classes.float(), threshold
    with edge_forms(Capture(nms_rounds=16, nms_candidates=60)):
        results.append(rotated_nms_by_class(*edge_inputs, 60))
    for image, first in enumerate([0, 20]):
        expected = first + greedy(boxes[image, first:], scores[image, first:], classes[first:], 0.2)
        for index, valid in results:
            assert index[image][valid[image] > 0].tolist() == expected.tolist()


@pytest.mark.parametrize("aligned", [False, True])
def test_pooling_at_an_angle_of_zero_is_torchvisions(aligned):
    features = torch.randn(2, 3, 20, 24)
    boxes = [random_boxes(20) + torch.tensor([-10, -10, 0, 0]) for _ in features]  # some reach outside
    pooled = ops.roi_align_rotated(features, [rotated.from_upright(each) for each in boxes], (3, 5), 0.25, 2, aligned)
    expected = torchvision.ops.roi_align(features, boxes, (3, 5), 0.25, 2, aligned)
    torch.testing.assert_close(pooled, expected, atol=1e-4, rtol=0)


def pool(features, rois):
    return ops.roi_align_rotated(features, rois, (2, 3), 0.5, 2, True)


@pytest.mark.full
def test_pooling_samples_a_turned_grid_in_every_variant():
    features = torch.randn(2, 3, 40, 40, requires_grad=True)
    boxes = random_rotated(10, extent=20, longest=25) + torch.tensor([30, 30, 0, 0, 0])
    image = torch.arange(10) % 2
    top_left, top_right, _, bottom_left = (ops.rotated_corners(boxes) / 40 - 1).unbind(1)
    matrices = torch.stack([top_right - top_left, bottom_left - top_left, top_right + bottom_left], 2) / 2
    grid = F.affine_grid(matrices, [10, 3, 4, 6], align_corners=False)
    expected = F.avg_pool2d(F.grid_sample(features[image], grid, align_corners=False), 2)
    rois = torch.cat([image[:, None], boxes], 1)

    gradients = [torch.autograd.grad(each.square().sum(), features)[0] for each in (pool(features, rois), expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)
    every = variants(pool, torch.randn(2, 3, 9, 8), rois[:4], dynamic=[[0, 2, 3], [0]])
    assert_all_give(every, (features.detach(), rois), expected.detach(), atol=1e-4)
    assert_all_give(every, (features.detach(), rois[:0]), torch.zeros(0, 3, 2, 3))


def test_the_pyramids_pooler_chooses_the_upright_ones_levels():
    strides = [4, 8, 16, 32]
    features = {str(stride): torch.randn(2, 3, 640 // stride, 672 // stride) for stride in strides}
    boxes = [random_boxes(40, longest=600) + torch.tensor([0, 0, 8, 8]) for _ in range(2)]
    options = {"featmap_names": list(features), "output_size": 3, "sampling_ratio": 2, "strides": strides}
    pooled = MultiScaleRoIAlignRotated(**options)(features, [rotated.from_upright(each) for each in boxes])
    torch.testing.assert_close(pooled, ops.MultiScaleRoIAlign(**options)(features, boxes), atol=1e-3, rtol=0)


def test_pooling_refuses_upright_rois_and_adaptive_sampling():
    with pytest.raises(ValueError, match=r"\[K, 6\]"):
        ops.roi_align_rotated(torch.zeros(1, 1, 4, 4), torch.zeros(1, 5), 2)
    with pytest.raises(ValueError, match="sampling_ratio"):
        ops.roi_align_rotated(torch.zeros(1, 1, 4, 4), torch.zeros(1, 6), 2, sampling_ratio=0)
