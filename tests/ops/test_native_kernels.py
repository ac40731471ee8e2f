"""On CUDA, the eager models call whole kernels, such as torchvision's. Here that path is forced on the processor."""

import pytest
import torch
from support import LITE, SMALL, assert_agree, eager, photo

import zoo
from zoo import ops
from zoo.nn import layers
from zoo.ops import non_max_suppression, pooler, roi_pooling, selection

MODULES = {layers, non_max_suppression, pooler, roi_pooling, selection}


def force(monkeypatch):
    asked = set()
    for module in MODULES:
        monkeypatch.setattr(module, "has_native_kernels", lambda values, module=module: not asked.add(module))
    return asked


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_nms_with_ties_and_scores_that_are_never_kept(monkeypatch, count):
    torch.manual_seed(0)
    corners, scores = torch.rand(count, 2) * 200, torch.randint(20, [count]).float()
    scores[1::7], scores[2::7] = float("nan"), float("-inf")
    inputs = torch.cat([corners, corners + torch.rand(count, 2) * 80], 1), scores, torch.randint(3, [count]), 0.5
    expected = ops.batched_nms(*inputs).tolist()
    asked = force(monkeypatch)
    assert ops.batched_nms(*inputs).tolist() == expected and len(expected) >= min(count, 100)
    assert asked or not count


@pytest.mark.parametrize("family", ["mask", "keypoint"])
def test_a_model_finds_the_same(monkeypatch, family):
    model = zoo.create_model(LITE[family], **SMALL)
    expected = eager(model, photo())
    asked = force(monkeypatch)
    assert_agree(eager(model, photo()), expected)
    assert asked == MODULES
