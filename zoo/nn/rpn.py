"""The region proposal network (Ren et al., 2015)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.boxes import clip_boxes, decode_boxes, encode_boxes, sides_at_least
from ..ops.non_max_suppression import nms_by_level
from ..ops.selection import batched_gather, padded_topk
from ..registry.settings import AnchorSettings, RPNSettings
from .anchors import Anchors
from .layers import conv_stack, initialise
from .loss_options import LossOptions
from .part import Part
from .sampler import GroundTruth, Sampler


class RPNHead(Part):
    def __init__(self, channels: int, anchors: int, depth: int) -> None:
        super().__init__()
        self.conv = nn.Sequential(*conv_stack(channels, [channels] * depth))
        self.cls_logits = nn.Conv2d(channels, anchors, 1)
        self.bbox_pred = nn.Conv2d(channels, anchors * 4, 1)
        initialise(self, std=0.01)

    def forward(self, levels: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Gives each level's objectness logits [B, N] and box deltas [B, N, 4], in the anchors' order."""
        logits: list[Tensor] = []
        deltas: list[Tensor] = []
        for level in levels:
            hidden = self.conv(level)
            logits.append(self.cls_logits(hidden).permute(0, 2, 3, 1).flatten(1).float())
            deltas.append(self.bbox_pred(hidden).permute(0, 2, 3, 1).reshape(level.size(0), -1, 4))
        return logits, deltas

    def at_anchors(self, levels: list[Tensor], image: Tensor, anchor: Tensor) -> tuple[Tensor, Tensor]:
        """Gives logits [N] and deltas [N, 4] of some images' anchors, from the patches around their cells alone."""
        shapes = self.cls_logits.out_channels
        patches, inside = _patches(levels, image, anchor // shapes, reach=len(self.conv))
        for conv in (layer for layer in self.conv.modules() if isinstance(layer, nn.Conv2d)):
            # The cells beyond a map's border stand for its padding.
            patches = F.conv2d(patches * inside, conv.weight, conv.bias).relu()
            inside = inside[:, :, 1:-1, 1:-1]
        rows = torch.arange(len(anchor), device=anchor.device)
        logits = self.cls_logits(patches).flatten(1)
        deltas = self.bbox_pred(patches).reshape(-1, shapes, 4)
        return logits[rows, anchor % shapes].float(), deltas[rows, anchor % shapes]


def _patches(levels: list[Tensor], image: Tensor, cell: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    """Gives the squares [N, C, S, S] around cells that are counted through the levels, and which cells exist."""
    steps = torch.arange(-reach, reach + 1, device=cell.device)
    parts, insides, places = [], [], []
    for level in levels:
        height, width = level.shape[2:]
        here = ((cell >= 0) & (cell < height * width)).nonzero()[:, 0]
        y = (cell[here] // width)[:, None, None] + steps[:, None]
        x = (cell[here] % width)[:, None, None] + steps
        index = (image[here, None, None] * height + y.clamp(0, height - 1)) * width + x.clamp(0, width - 1)
        table = level.permute(0, 2, 3, 1).reshape(-1, level.size(1))
        parts.append(table.index_select(0, index.flatten()).unflatten(0, index.shape))
        insides.append((y >= 0) & (y < height) & (x >= 0) & (x < width))
        places.append(here)
        cell = cell - height * width
    order = torch.cat(places).argsort()
    return torch.cat(parts).index_select(0, order).permute(0, 3, 1, 2), torch.cat(insides)[order, None]


def _works_in_patches(head: nn.Module) -> bool:
    """Tells whether the head can run on patches, which it cannot if its user has edited or hooked it."""
    if type(head) is not RPNHead or type(head.conv) is not nn.Sequential:
        return False
    for block in head.conv:
        if type(block) is not nn.Sequential or [type(layer) for layer in block] != [nn.Conv2d, nn.ReLU]:
            return False
        conv = block[0]
        if (conv.kernel_size, conv.padding, conv.groups, conv.padding_mode) != ((3, 3), (1, 1), 1, "zeros"):
            return False
    if any(type(layer) is not nn.Conv2d or layer.kernel_size != (1, 1) for layer in (head.cls_logits, head.bbox_pred)):
        return False
    return not any(each._forward_hooks or each._forward_pre_hooks or "forward" in vars(each) for each in head.modules())


class RPN(Part):
    stored_as = (
        ("nms_thresh", "rpn_nms_thresh"),
        ("score_thresh", "rpn_score_thresh"),
        ("min_size", "rpn_min_size"),
    )

    def __init__(self, settings: RPNSettings, anchors: AnchorSettings, channels: int) -> None:
        super().__init__()
        self.anchors = Anchors(anchors)
        self.head = RPNHead(channels, anchors.per_cell, settings.convs)
        self._pre_nms_top_n = {"training": settings.pre_nms_top_n_train, "testing": settings.pre_nms_top_n_test}
        self._post_nms_top_n = {"training": settings.post_nms_top_n_train, "testing": settings.post_nms_top_n_test}
        self.min_size = settings.min_size
        self.limit_shrinking = settings.limit_shrinking
        self.nms_thresh = settings.nms_thresh
        self.score_thresh = settings.score_thresh
        self.sampler = Sampler(
            settings.fg_iou_thresh,
            settings.bg_iou_thresh,
            settings.batch_size_per_image,
            settings.positive_fraction,
            keep_closest=True,
        )

    def forward(self, images: Tensor, sizes: Tensor, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Gives proposals [B, R, 4], best first, and which are valid [B, R]. `sizes` [B, 2] leave out the padding."""
        logits, deltas = self.head(levels)
        return self.propose(images, sizes, levels, logits, deltas, "testing")

    def propose(
        self, images: Tensor, sizes: Tensor, levels: list[Tensor], logits: list[Tensor], deltas: list[Tensor], mode: str
    ) -> tuple[Tensor, Tensor]:
        per_level = self._pre_nms_top_n[mode]
        best: list[Tensor] = []
        moves: list[Tensor] = []
        anchors: list[Tensor] = []
        for i, level in enumerate(levels):  # the top-k comes first, so that only those anchors are made and decoded
            logit, index = padded_topk(logits[i].detach(), per_level)
            best.append(logit)
            moves.append(batched_gather(deltas[i].detach(), index))
            anchors.append(self.anchors(i, index, level, images))
        logit = torch.cat(best, 1)
        boxes = decode_boxes(torch.cat(moves, 1), torch.cat(anchors, 1), limit_shrinking=self.limit_shrinking)
        boxes = clip_boxes(boxes, sizes)
        usable = (logit > float("-inf")) & (logit.sigmoid() >= self.score_thresh) & sides_at_least(boxes, self.min_size)

        # Ranking by logit keeps apart the scores that a sigmoid would round to one value.
        threshold = torch.tensor(self.nms_thresh, device=logit.device)
        scores = logit.masked_fill(~usable, float("-inf"))
        index, valid = nms_by_level(boxes, scores, per_level, threshold, self._post_nms_top_n[mode])
        return batched_gather(boxes, index), valid

    def losses(
        self,
        images: Tensor,
        sizes: Tensor,
        levels: list[Tensor],
        truths: list[GroundTruth],
        seed: torch.Generator | None,
        loss_options: LossOptions,
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Gives each image's proposals, and the two losses.

        Only a few hundred anchors are learnt from. On a processor it is quicker to compute those again than to pass
        gradients through the whole maps.
        """
        in_patches = torch.is_grad_enabled() and images.is_cpu and _works_in_patches(self.head)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not in_patches):
            logits, deltas = self.head(levels)
        proposals, valid = self.propose(images, sizes, levels, logits, deltas, "training")
        every = [torch.arange(level.size(1), device=images.device) for level in logits]
        anchors = torch.cat([self.anchors(i, index, levels[i], images) for i, index in enumerate(every)])

        positives, negatives, wanted = [], [], []
        for i, truth in enumerate(truths):
            positive, negative, matched_idx = self.sampler.draw(anchors, truth, seed)
            positives.append(positive + i * len(anchors))
            negatives.append(negative + i * len(anchors))
            wanted.append(encode_boxes(truth.boxes[matched_idx], anchors[positive]))
        positive = torch.cat(positives)
        sampled = torch.cat(positives + negatives)
        if in_patches:
            logit, delta = self.head.at_anchors(levels, sampled // len(anchors), sampled % len(anchors))
        else:
            logit = torch.cat(logits, 1).flatten()[sampled]
            delta = torch.cat(deltas, 1).flatten(0, 1)[sampled]
        delta = delta[: len(positive)].float()
        box_errors = F.smooth_l1_loss(delta, torch.cat(wanted), beta=loss_options.box_smoothing, reduction="sum")
        is_object = (torch.arange(len(sampled), device=logit.device) < len(positive)).float()
        count = max(len(sampled), 1)
        losses = {
            "loss_objectness": F.binary_cross_entropy_with_logits(logit, is_object, reduction="sum") / count,
            "loss_rpn_box_reg": box_errors / count,
        }
        return [boxes[keep] for boxes, keep in zip(proposals, valid, strict=True)], losses
