"""Mixed precision in a training step."""

import pytest
import torch
from torch import nn

from zoo.training.autocasting import autocast

CPU = torch.device("cpu")


@pytest.fixture
def layers():
    return nn.Sequential(nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 3, groups=4), nn.Conv2d(4, 4, 1))


def computed_types(layers, dtype):
    types = []
    hooks = [layer.register_forward_hook(lambda _, __, output: types.append(output.dtype)) for layer in layers]
    with autocast(layers, CPU, dtype):
        layers(torch.rand(1, 4, 5, 5))
    for hook in hooks:
        hook.remove()
    return types


def test_only_depthwise_convolutions_stay_in_fp32_on_a_cpu(layers):
    assert computed_types(layers, torch.bfloat16) == [torch.bfloat16, torch.float32, torch.bfloat16]


def test_without_a_16_bit_type_all_layers_stay_in_fp32(layers):
    assert computed_types(layers, None) == [torch.float32] * 3


def test_the_model_is_as_before_after_a_step_that_fails_in_a_depthwise_convolution(layers):
    with pytest.raises(RuntimeError, match="Kernel size"), autocast(layers, CPU, torch.bfloat16):
        layers(torch.rand(1, 4, 1, 1))
    assert layers(torch.rand(1, 4, 5, 5)).dtype == torch.float32
