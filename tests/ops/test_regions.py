from functools import cache

import pytest
import torch
import torchvision
from hypothesis import example, given
from hypothesis import strategies as st
from variants import assert_all_give, exported, random_boxes, variants

from zoo import ops

SCENES = st.tuples(st.integers(1, 3), st.integers(1, 30), st.integers(1, 30), st.integers(0, 20), st.integers(0, 999))
DYNAMIC = [[0, 2, 3], [0]]


def scene(batch, height, width, count, seed):
    """A map at half the boxes' scale, with boxes that reach past each border."""
    torch.manual_seed(seed)
    boxes = random_boxes(count, 2.0 * max(height, width), 40) - 6
    return torch.randn(batch, 3, height, width), torch.cat([torch.randint(batch, [count, 1]), boxes], 1)


class Align(torch.nn.Module):
    def __init__(self, *settings):
        super().__init__()
        self.size, self.scale, self.ratio, self.aligned = settings

    def forward(self, features, rois):
        return ops.roi_align(features, rois, self.size, self.scale, self.ratio, self.aligned)


@cache
def align(ratio, aligned):
    return variants(Align((3, 2), 0.5, ratio, aligned), *scene(2, 9, 11, 5, 0), dynamic=DYNAMIC)


@pytest.mark.parametrize(("ratio", "aligned"), [(2, False), (2, True), (0, True), (-1, False)])
@given(SCENES)
@example((1, 8, 8, 0, 0))
def test_roi_align_equals_torchvisions(ratio, aligned, sizes):
    inputs = scene(*sizes)
    expected = torchvision.ops.roi_align(*inputs, (3, 2), 0.5, ratio, aligned)
    assert_all_give(align(ratio, aligned), inputs, expected, atol=1e-4)


@pytest.mark.full
@pytest.mark.parametrize(("aligned", "row"), [(False, [2.0, 4.0]), (True, [1.5, 3.5])])
def test_roi_align_samples_the_expected_columns_aligned_or_not(aligned, row):
    call = Align(2, 1.0, 2, aligned)
    inputs = torch.arange(8.0).expand(1, 3, 8, 8).contiguous(), torch.tensor([[0.0, 1, 1, 5, 5]])
    in_opset_11 = exported(call, *scene(2, 9, 11, 5, 0), dynamic=DYNAMIC, opset=11)
    expected = torch.tensor(row).expand(1, 3, 2, 2)
    assert_all_give((call, torch.jit.script(call), in_opset_11), inputs, expected, atol=1e-6)


@pytest.fixture(scope="module")
def pool():
    def call(features, rois):
        return ops.roi_pool(features, rois, (3, 2), 0.5)

    return variants(call, *scene(2, 9, 11, 5, 0), dynamic=DYNAMIC)


@given(sizes=SCENES)
@example(sizes=(1, 8, 8, 0, 0))
def test_roi_pool_equals_torchvisions(pool, sizes):
    inputs = scene(*sizes)
    assert_all_give(pool, inputs, torchvision.ops.roi_pool(*inputs, (3, 2), 0.5))


@pytest.mark.parametrize("name", ["roi_align", "roi_pool"])
def test_gradients_and_lists_of_boxes(name):
    features, _ = scene(2, 12, 15, 0, 0)
    boxes, weights = [random_boxes(4, 20, 15), random_boxes(3, 20, 15)], torch.randn(7, 3, 3, 3)
    ours, theirs = (
        torch.autograd.grad(getattr(side, name)(features.requires_grad_(), boxes, 3, 0.5), features, weights)
        for side in (ops, torchvision.ops)
    )
    assert ours[0].any()
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


class Pyramid(torch.nn.Module):
    def __init__(self, pooler):
        super().__init__()
        self.pooler = pooler

    def forward(self, image, fine, middle, coarse, boxes):
        return self.pooler({"a": fine, "b": middle, "c": coarse}, [boxes], [(image.size(0), image.size(1))])


def pyramid(rows, columns, count, longest):
    maps = [torch.randn(1, 4, rows * 4 // step, columns * 4 // step) for step in (1, 2, 4)]
    return torch.zeros(rows * 32, columns * 32), *maps, random_boxes(count, 16.0 * rows, longest)


@pytest.fixture(scope="module", params=[(), (8, 16, 32)])
def pooler(request):
    module = Pyramid(ops.MultiScaleRoIAlign(["a", "b", "c"], 3, 2, strides=request.param))
    if request.param:  # every detector's ONNX file holds a pooler with strides
        return module, torch.jit.script(module)
    return variants(module, *pyramid(5, 7, 6, 500), dynamic=[[0, 1], [2, 3], [2, 3], [2, 3], [0]])


@pytest.mark.full
@given(st.integers(2, 20), st.integers(2, 20), st.integers(0, 40), st.sampled_from([20, 300, 1500]))
@example(2, 60, 0, 20)
def test_the_pooler_equals_a_fresh_one_of_torchvisions_whatever_it_saw_before(pooler, rows, columns, count, longest):
    torch.manual_seed(rows)
    inputs = pyramid(rows, columns, count, longest)
    expected = Pyramid(torchvision.ops.MultiScaleRoIAlign(["a", "b", "c"], 3, 2))(*inputs)
    assert_all_give(pooler, inputs, expected, atol=1e-4)
