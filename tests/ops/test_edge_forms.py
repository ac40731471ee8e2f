"""The forms with fixed shapes give what the ordinary ones give, or say that they passed a bound."""

import pytest
import torch

from zoo.ops import MultiScaleRoIAlign
from zoo.ops.edge.capture import Capture, edge_forms
from zoo.ops.non_max_suppression import nms_by_class, nms_by_level
from zoo.ops.selection import batched_gather, padded_topk

HALF = torch.tensor(0.5)
STRIDES = [4, 8, 16, 32]
# The whole image, slivers along its edges, points, and boxes that only just keep to the finest level.
HARD_BOXES = [[0, 0, 448, 320], [0, 0, 448, 1], [447.5, 0, 448, 320], [5, 5, 5, 5], [448, 320, 448, 320], [0, 0, 0, 0]]
HARD_BOXES += [[0, 292.1, 448, 320], [3.3, 0, 42.4, 320], [1.9, 1.9, 113.8, 113.8]]


def on_edge(function, *arguments, rounds=32, candidates=1000):
    """The function's result, and whether each image ran out of rounds and of candidates."""
    capture = Capture(rounds, candidates)
    with edge_forms(capture, torch.nn.Identity()):
        result = function(*arguments)
    return result, [flags[0].tolist() for flags in (capture.out_of_rounds, capture.out_of_candidates) if flags]


def random_boxes(*shape):
    """On whole pixels, so that no overlap hangs on rounding."""
    corners = torch.randint(0, 60, [*shape, 2], generator=torch.Generator().manual_seed(sum(shape))).float()
    return torch.cat([corners, corners + 21 + corners.flip(-2) % 16], -1)


def kept(index, valid):
    return [row[keep.bool()].long().tolist() for row, keep in zip(index, valid, strict=True)]


def chain(length):
    """Each box beats the next alone, so each round settles one more."""
    left = torch.arange(length) * 3.0
    boxes = torch.stack([left, left * 0, left + 12, left * 0 + 12], 1)
    return boxes[None], torch.linspace(0.9, 0.1, length)[None]


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [0, 1, 2])
def test_pooling_is_exact_for_boxes_of_any_shape(samples, aligned):
    torch.manual_seed(0)
    maps = {str(stride): torch.randn(2, 3, 320 // stride, 448 // stride) for stride in STRIDES}
    corners = torch.rand(300, 2, 2) ** 2 * torch.tensor([448, 320])
    boxes = torch.cat([torch.cat([corners.amin(1), corners.amax(1)], 1), torch.tensor(HARD_BOXES)])
    rois = torch.cat([torch.arange(len(boxes))[:, None] % 2, boxes], 1)
    pooler = MultiScaleRoIAlign(list(maps), (7, 5), samples, strides=STRIDES, aligned=aligned)
    torch.testing.assert_close(on_edge(pooler, maps, rois)[0], pooler(maps, rois), atol=1e-4, rtol=0)


@pytest.mark.parametrize("k", [1, 20, 50, 80])
def test_equal_values_keep_their_order_in_a_top_k(k):
    values = torch.randint(4, [3, 50], generator=torch.Generator().manual_seed(0)).float()
    (best, index), _ = on_edge(padded_topk, values, k)
    assert index[:, :50].tolist() == padded_topk(values, k)[1][:, :50].tolist()
    assert (best[:, 50:] < -1e8).all() and (index < 50).all()


def test_a_gather_is_exact_past_the_whole_numbers_of_float32():
    values = torch.zeros(17, 2**20 + 1)
    values[:, 7] = 1
    assert on_edge(batched_gather, values, torch.full([17, 1], 7.0))[0].all()


@pytest.mark.parametrize("across_classes", [False, True])
def test_the_last_nms_is_greedy_nms(across_classes):
    scores = (torch.arange(400) * 37 % 50 / 50).reshape(2, 200)  # with ties
    classes = None if across_classes else torch.arange(200.0) % 3

    def run():
        usable = scores.masked_fill(scores < 0.2, float("-inf"))
        return nms_by_class(boxes, usable, classes, torch.tensor(0.4567), 100)

    boxes = random_boxes(2, 200)
    found, flags = on_edge(run)
    assert kept(*found) == kept(*run()) and 10 < len(kept(*found)[0]) < 160
    assert flags == [[0, 0], [0, 0]]


def test_levels_do_not_suppress_each_other():
    scores = torch.rand(2, 3, 40, generator=torch.Generator().manual_seed(0)).sort(descending=True).values.flatten(1)
    arguments = random_boxes(2, 40).repeat(1, 3, 1), scores, 40, torch.tensor(0.4567), 50
    assert kept(*on_edge(nms_by_level, *arguments)[0]) == kept(*nms_by_level(*arguments))


@pytest.mark.parametrize("rounds", range(1, 24))
def test_too_few_rounds_are_flagged_whenever_the_result_differs(rounds):
    arguments = *chain(20), None, HALF, 20
    found, (out_of_rounds, _) = on_edge(nms_by_class, *arguments, rounds=rounds)
    assert out_of_rounds == [rounds < 20]
    assert out_of_rounds[0] or kept(*found) == [list(range(0, 20, 2))]


def test_a_chain_below_the_last_kept_box_raises_no_flag():
    found, flags = on_edge(nms_by_class, *chain(100), None, HALF, 3, rounds=8, candidates=10)
    assert kept(*found) == [[0, 2, 4]] and flags == [[0], [0]]


@pytest.mark.parametrize(("candidates", "flag"), [(19, 1), (20, 0)])
def test_a_candidate_that_was_left_out_is_flagged_if_there_was_room(candidates, flag):
    assert on_edge(nms_by_class, *chain(20), None, HALF, 15, candidates=candidates)[1][1] == [flag]
