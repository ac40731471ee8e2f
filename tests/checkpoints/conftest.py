"""These tests build hundreds of large models, and drawing their initial weights would take longer than running them."""

import pytest
import torch

POOL_SIZE = 2**22
RUN_LENGTH = 2**18
LARGE = 2**14


def from_a_pool(draw, scale_and_shift):
    """Return a stand-in for a tensor's method `draw`, which fills a large tensor from random places in one sample."""
    pool = draw(torch.empty(POOL_SIZE), generator=torch.Generator().manual_seed(0))

    def fill(tensor, *parameters, **options):
        if len(parameters) != 2 or tensor.numel() < LARGE or not tensor.is_contiguous():
            return draw(tensor, *parameters, **options)
        scale, shift = scale_and_shift(*parameters)
        for run in tensor.detach().view(-1).split(RUN_LENGTH):
            start = int(torch.randint(POOL_SIZE - RUN_LENGTH, []))
            run.copy_(pool[start : start + len(run)]).mul_(scale).add_(shift)
        return tensor

    return fill


@pytest.fixture(scope="module", autouse=True)
def quick_random_weights():
    """The weights keep their distributions, and still follow torch's seed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.Tensor, "uniform_", from_a_pool(torch.Tensor.uniform_, lambda low, high: (high - low, low)))
        patch.setattr(torch.Tensor, "normal_", from_a_pool(torch.Tensor.normal_, lambda mean, std: (std, mean)))
        yield
