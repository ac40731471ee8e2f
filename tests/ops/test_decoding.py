import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torchvision.models.detection import roi_heads
from torchvision.models.detection._utils import BoxCoder
from variants import assert_all_give, random_boxes, variants

from zoo import ops
from zoo.media.masks import paste_window


@pytest.fixture(scope="module")
def coding():
    def call(boxes, references, deltas):
        weights = (10.0, 10.0, 5.0, 5.0)
        return ops.encode_boxes(boxes, references, weights), ops.decode_boxes(deltas, references, weights)

    return variants(call, random_boxes(5), random_boxes(5), torch.rand(5, 4), dynamic=[[0], [0], [0]])


@pytest.mark.full
@given(count=st.integers(0, 50))
@example(count=0)
def test_box_coding_equals_torchvisions(coding, count):
    torch.manual_seed(count)
    boxes, references, deltas = (
        random_boxes(count),
        random_boxes(count) + torch.tensor([0, 0, 5, 5]),
        torch.randn(count, 4) * 12,
    )
    coder = BoxCoder((10.0, 10.0, 5.0, 5.0))
    expected = coder.encode_single(boxes, references), coder.decode_single(deltas, references).reshape(count, 4)
    assert_all_give(coding, (boxes, references, deltas), expected, atol=1e-3)


def test_box_coding_and_mask_pasting_have_correct_gradients():
    boxes, values = random_boxes(3), torch.rand(3, 4, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: ops.decode_boxes(x[:, 0], boxes), values)
    assert torch.autograd.gradcheck(lambda x: ops.encode_boxes(boxes + x[:, 0] * 1e-3, boxes), values)
    assert torch.autograd.gradcheck(lambda x: ops.paste_masks(x, boxes / 10, (12, 9)), values)


@pytest.fixture(scope="module")
def pasting():
    def call(masks, boxes, image):
        return ops.paste_masks(masks, boxes, (image.size(0), image.size(1)))

    return variants(call, torch.rand(3, 28, 28), random_boxes(3), torch.zeros(40, 50), dynamic=[[0], [0], [0, 1]])


@pytest.mark.full
@given(count=st.sampled_from([0, 1, 2, 10]), height=st.integers(1, 150), width=st.integers(1, 150))
@example(count=0, height=9, width=9)
@example(count=100, height=120, width=90)
def test_pasted_masks_equal_torchvisions(pasting, count, height, width):
    torch.manual_seed(height)
    boxes = (random_boxes(count, 1.0, 0.8) - 0.1).clamp(0, 1) * torch.tensor([width, height] * 2)  # some on each border
    boxes[1:2, 2] = boxes[1:2, 0] + 0.3
    masks = torch.rand(count, 28, 28)
    expected = roi_heads.paste_masks_in_image(masks[:, None], boxes, (height, width))[:, 0]
    assert_all_give(pasting, (masks, boxes, torch.zeros(height, width)), expected, atol=1e-4)
    for mask, box, whole in zip(masks.numpy(), boxes.numpy(), expected, strict=True):
        window, values = paste_window(mask, box, (height, width))
        assert values == pytest.approx(whole[window].numpy(), abs=1e-4)
        assert whole[window].count_nonzero() == whole.count_nonzero()


@pytest.fixture(scope="module")
def keypoints():
    return variants(ops.decode_keypoints, torch.rand(3, 17, 56, 56), random_boxes(3), dynamic=[[0], [0]])


@pytest.mark.full
@pytest.mark.parametrize("people", [0, 1, 7])
def test_keypoints_equal_torchvisions_and_confidence_is_the_mass_near_the_peak(keypoints, people):
    torch.manual_seed(people)
    sides = torch.tensor([[600, 900], [2, 3], [56, 56], [30.5, 200.2], [0.4, 9], [333, 111], [100, 57]])[:people]
    boxes = torch.cat([corner := torch.rand(people, 2) * 50, corner + sides], 1)
    peaks, widths = torch.rand(people, 17, 2, 1) * 55, 1 + torch.rand(people, 17, 1, 1) * 4
    falls = -(((torch.arange(56) - peaks) / widths) ** 2) / 2
    heatmaps = falls[:, :, 1, :, None] + falls[:, :, 0, None, :] + 3
    places, logits = roi_heads.heatmaps_to_keypoints(heatmaps, boxes)

    # The confidence, worked out plainly: each cell's probability times its share in a square of 7 cells.
    centres = (places[..., :2] - boxes[:, None, :2]) / sides[:, None].clamp(min=1) * 56
    edges = torch.arange(56.0)
    share = (torch.minimum(edges + 1, centres[..., None] + 3.5) - torch.maximum(edges, centres[..., None] - 3.5)).clamp(
        0
    )
    mass = heatmaps.flatten(2).softmax(2).view_as(heatmaps)
    confidence = torch.einsum("nkyx,nkx,nky->nk", mass, share[:, :, 0], share[:, :, 1])
    expected = torch.cat([places[..., :2], confidence[..., None]], 2)
    assert_all_give(keypoints, (heatmaps, boxes), (expected, logits), atol=1e-3)
    assert not people or confidence.std() > 0.1


def test_autocast_moves_no_keypoint_and_no_mask():
    torch.manual_seed(0)
    maps, boxes = torch.rand(3, 2, 56, 56), random_boxes(3, 50, 400)
    with torch.autocast("cpu", torch.bfloat16):
        found = ops.decode_keypoints(maps, boxes), ops.paste_masks(maps[:, 0], boxes, (300, 300))
    expected = ops.decode_keypoints(maps, boxes), ops.paste_masks(maps[:, 0], boxes, (300, 300))
    torch.testing.assert_close(found, expected, atol=0, rtol=0)
