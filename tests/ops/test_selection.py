from functools import cache

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from variants import assert_all_give, variants

from zoo import ops


def top_five(values):
    return ops.topk(values, 5, 0)


@cache
def exported_from(size):
    return variants(top_five, torch.rand(size, 2), dynamic=[[0]])


@pytest.mark.full
@pytest.mark.parametrize("example_size", [3, 20])
@given(st.integers(0, 40))
@example(0)
@example(1)
@example(5)
def test_topk_is_a_stable_sort_whichever_size_the_example_had(example_size, size):
    values = torch.randint(-3, 4, (size, 2), generator=torch.Generator().manual_seed(size)).float()
    values[values == -3] = float("-inf")
    best, index = values.sort(dim=0, descending=True, stable=True)
    assert_all_give(exported_from(example_size), (values,), (best[:5], index[:5]))


def test_topk_has_gradients_and_takes_integers():
    values = torch.tensor([1.0, 3.0, 2.0], requires_grad=True)
    ops.topk(values, 2)[0].sum().backward()
    assert values.grad.tolist() == [0, 1, 1]
    assert [each.tolist() for each in ops.topk(torch.tensor([-5, -7]), 3)] == [[-5, -7], [0, 1]]


def test_topk_ranks_nan_last_and_below_minus_infinity():
    nan, inf = float("nan"), float("inf")
    many_numbers = [nan, 2, 7, nan, inf, 2, 1, 5]
    few_numbers = [nan, -inf, 3, nan, nan, -inf, nan, nan]
    values = torch.tensor([many_numbers, few_numbers]).T.contiguous()
    expected_values = torch.tensor([[inf, 7, 5, 2, 2], [3, -inf, -inf, nan, nan]])
    for variant in exported_from(20):
        best, index = variant(values)
        assert index.T.tolist() == [[4, 2, 7, 1, 5], [2, 1, 5, 0, 3]]
        torch.testing.assert_close(best.T, expected_values, atol=0, rtol=0, equal_nan=True)


def test_topk_of_fewer_than_k_values_gives_each_nan_once():
    values = torch.tensor([[float("nan"), float("nan")], [1, float("nan")]])
    for variant in exported_from(20):
        best, index = variant(values)
        assert index.T.tolist() == [[1, 0], [0, 1]]
        assert best.T.isnan().tolist() == [[False, True], [True, True]]
