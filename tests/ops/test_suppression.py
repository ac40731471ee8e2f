import pytest
import torch
import torchvision
from hypothesis import example, given
from hypothesis import strategies as st
from variants import assert_all_give, random_boxes, variants

from zoo import ops


@pytest.fixture(scope="module")
def nms():
    def call(boxes, scores):
        return ops.nms(boxes, scores, 0.5)

    return variants(call, random_boxes(7), torch.rand(7), dynamic=[[0], [0]])


@pytest.fixture(scope="module")
def batched_nms():
    def call(boxes, scores, ids):
        return ops.batched_nms(boxes, scores, ids, 0.5)

    return variants(call, random_boxes(7), torch.rand(7), torch.arange(7), dynamic=[[0], [0], [0]])


@pytest.mark.full
@given(count=st.integers(0, 900), seed=st.integers(0, 999))
@example(count=0, seed=0)
@example(count=1, seed=0)
def test_nms_equals_torchvisions(nms, count, seed):
    torch.manual_seed(seed)
    boxes, scores = random_boxes(count) - 20, torch.randn(count)
    assert_all_give(nms, (boxes, scores), torchvision.ops.nms(boxes, scores, 0.5))


@pytest.mark.full
@given(count=st.integers(0, 600), seed=st.integers(0, 999))
@example(count=0, seed=0)
def test_batched_nms_equals_torchvisions_for_any_ids(batched_nms, count, seed):
    torch.manual_seed(seed)
    boxes, scores, groups = random_boxes(count) - 20, torch.randn(count), torch.randint(4, [count])
    expected = torchvision.ops.boxes._batched_nms_vanilla(boxes, scores, groups, 0.5)
    assert_all_give(batched_nms, (boxes, scores, torch.tensor([-3, 0, 90, 2**40])[groups]), expected)


def test_ties_keep_the_first_and_an_overlap_at_the_threshold_keeps_both(nms):
    alike = torch.tensor([[0, 0, 10, 10], [0, 0, 10, 10.01], [0.01, 0, 10, 10]])
    assert_all_give(nms, (alike, torch.ones(3)), torch.tensor([0]))
    half = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 5]])
    assert_all_give(nms, (half, torch.tensor([0.9, 0.8])), torch.tensor([0, 1]))


def test_a_chain_in_which_each_box_beats_the_next(nms):
    boxes = torch.tensor([0.0, 0, 10, 10]) + torch.arange(500)[:, None] * torch.tensor([3.0, 0, 3, 0])
    assert_all_give(nms, (boxes, -torch.arange(500.0)), torch.arange(0, 500, 2))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_does_not_overflow(dtype):
    boxes = torch.tensor([[1000, 0, 1300, 300], [1001, 1, 1301, 301]], dtype=dtype)
    scores = torch.tensor([0.8, 0.9], dtype=dtype)
    assert ops.batched_nms(boxes, scores, torch.tensor([90, 90]), 0.5).tolist() == [1]
    assert ops.decode_boxes(torch.full([2, 4], 9, dtype=dtype), boxes * 4).isfinite().all()


@pytest.mark.parametrize("value", [float("nan"), float("inf"), float("-inf"), 1e30, -1e12, 2.0**24])
@pytest.mark.parametrize("coordinates", [[0], [3], [0, 1, 2, 3]], ids=["x1", "y2", "all"])
def test_a_box_out_of_range_overlaps_nothing_and_leaves_the_others_alone(nms, batched_nms, value, coordinates):
    near, far = [0.0, 0, 10, 10], [50.0, 50, 60, 60]
    boxes = torch.tensor([near, near, near, near, far, far, near])
    for row in (0, 6):  # the best box and the worst are alike, and both out of range
        boxes[row, coordinates] = value
    scores = torch.tensor([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3])
    groups = torch.tensor([0, 0, 0, 1, 1, 1, 0])
    assert_all_give(nms, (boxes, scores), torch.tensor([0, 1, 4, 6]))
    assert_all_give(batched_nms, (boxes, scores, groups), torch.tensor([0, 1, 3, 4, 6]))


def test_boxes_in_range_compete_however_far_their_group_is_moved(batched_nms):
    boxes = torch.tensor([[0.0, 0, 2**23, 2**23]]).repeat(18, 1)
    groups = torch.arange(9).repeat(2)
    assert_all_give(batched_nms, (boxes, -torch.arange(18.0), groups), torch.arange(9))
