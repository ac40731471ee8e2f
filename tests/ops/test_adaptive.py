from functools import cache

import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st
from variants import assert_all_give, variants

from zoo import ops

OUTPUT = [3, 5, 2]


class Pools(torch.nn.Module):
    def __init__(self, size):
        super().__init__()
        self.size = size

    def forward(self, x):
        values, indices = ops.adaptive_max_pool(x, self.size, return_indices=True)
        return ops.adaptive_avg_pool(x, self.size), values, indices


def maxima_only(x):
    return ops.adaptive_max_pool(x, [3, 5])


@cache
def pools(axes):
    """The exported form is one loop over the axes, so it is captured only for the most."""
    module = Pools(OUTPUT[:axes])
    if axes < 3:
        return module, torch.jit.script(module)
    return variants(module, torch.rand(2, 2, 6, 10, 8), dynamic=[[0, 2, 3, 4]])


@pytest.mark.parametrize("axes", [1, 2, pytest.param(3, marks=pytest.mark.full)])
@given(st.lists(st.integers(1, 17), min_size=3, max_size=3), st.integers(1, 3))
@example([1, 1, 1], 1)
def test_adaptive_pooling_equals_torchs_at_any_size(axes, sizes, batch):
    torch.manual_seed(sum(sizes))
    x = torch.randint(-9, 0, (batch, 2, *sizes[:axes])).float()  # with ties
    values, indices = getattr(F, f"adaptive_max_pool{axes}d")(x, OUTPUT[:axes], return_indices=True)
    mean = getattr(F, f"adaptive_avg_pool{axes}d")(x, OUTPUT[:axes])
    assert_all_give(pools(axes), (x,), (mean, values, indices), atol=1e-5)


@pytest.mark.full
def test_max_pooling_of_two_axes_without_indices():
    x = torch.randn(2, 2, 7, 4)
    every = variants(maxima_only, torch.rand(2, 2, 6, 10), dynamic=[[2, 3]])
    assert_all_give(every, (x,), F.adaptive_max_pool2d(x, [3, 5]))


def test_gradients_and_a_bare_size():
    x = torch.rand(1, 2, 7, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: Pools([3, 3])(x)[:2], x)
    with pytest.raises(ValueError, match="must be a list"):
        ops.adaptive_avg_pool(x, 3)
