"""Deformable convolutions against torchvision's kernel, and resampled tables against torch's resizing."""

import pytest
import torch
import torch.nn.functional as F
from torchvision.ops import deform_conv2d

from zoo.nn.layers import DeformConv2d
from zoo.ops.resize import resampled


@pytest.mark.parametrize(
    ("stride", "dilation", "groups", "offset_groups", "is_modulated"),
    [(1, 1, 1, 1, False), (2, 1, 4, 2, True), (1, 2, 2, 4, True)],
)
def test_values_and_gradients_are_torchvisions(stride, dilation, groups, offset_groups, is_modulated):
    plain = torch.nn.Conv2d(8, 12, 3, stride, dilation, dilation, groups, bias=False)
    layer = DeformConv2d(plain, offset_groups, is_modulated)
    layer.conv_offset.weight.data.normal_(0, 0.5)  # many samples fall beyond the map
    maps = torch.randn(2, 8, 7, 10, requires_grad=True)
    offsets, logits = layer.conv_offset(maps).tensor_split([18 * offset_groups], 1)
    shares = logits.sigmoid() if is_modulated else None
    expected = deform_conv2d(maps, offsets, plain.weight, None, stride, dilation, dilation, shares)
    found = layer(maps)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
    wanted = [maps, *layer.parameters()]
    gradients = [torch.autograd.grad(each.square().sum(), wanted) for each in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("length", [1, 5, 14, 37])
def test_a_table_is_resampled_as_torch_resizes(length):
    table = torch.randn(14, 6)
    linear = F.interpolate(table.T[None], length, mode="linear")[0].T
    cubic = F.interpolate(table[None, None], (length, 6), mode="bicubic")[0, 0]
    torch.testing.assert_close(
        [resampled(table, length, False), resampled(table, length, True)], [linear, cubic], atol=1e-4, rtol=0
    )
