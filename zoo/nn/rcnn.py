"""The whole detector."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import ZooError
from ..ops.target import forget_freed_builtins
from ..ops.winograd import WinogradMode, is_plain_inference
from ..registry.card import Card
from ..registry.own_modules import PLACES, Modules
from .assigned_settings import assigned_settings
from .backbone import Backbone
from .detector import Detector, ListDetector
from .inputs import TargetReader, checked_images
from .layers import check_variances
from .loss_options import LossOptions
from .part import mark_as_built
from .reset_layers import check_trained
from .roi_heads import RoIHeads
from .rpn import RPN
from .second_stage import Detections
from .transform import Transform, size_of

IDLE_NORMS = (
    "The model is learning in eval mode, so its batch norms keep their statistics. To have them learn too, call "
    "model.train(). Lightning does not do that for you."
)


class RCNN(Detector):
    """A backbone, a neck, an RPN, box stages and per-box heads, called as torchvision's R-CNNs are."""

    def __init__(self, card: Card, pretrained_backbone: bool = False, modules: Modules | None = None) -> None:
        """Builds the model that the card describes, around the user's `modules` if it has places for any."""
        spec = card.spec
        own = _needed_modules(card, modules or {})
        backbone = Backbone(spec, pretrained_backbone, own.get("backbone"))
        levels = backbone.fpn.levels()
        if spec.anchors.levels != len(levels.names):
            raise ZooError(
                f"anchor_sizes has {spec.anchors.levels} levels, but {spec.backbone.name} gives {len(levels.names)} "
                f"with neck = {spec.neck.name}."
            )
        if "backbone" in own and spec.anchors.strides not in ((), strides := tuple(levels.strides.values())):
            raise ZooError(f"backbone: its maps have the strides {strides}, and the anchors {spec.anchors.strides}.")
        rpn = RPN(spec.rpn, spec.anchors, levels.channels, own.get("rpn_head"))
        super().__init__(Transform(spec.transform), backbone, rpn, RoIHeads(spec, levels, pretrained_backbone, own))
        self._card = card
        self._allows_untrained = False
        mark_as_built(self)

    def _keeps(self, name: str, value: Any) -> bool:
        # Users keep things of their own on a whole model, such as a loss or a list of names.
        is_true_setting = isinstance(value, int | str) and self._card.spec.to_dict().get(name) == value
        return super()._keeps(name, value) or is_true_setting or not self._looks_like_a_setting(name)

    @property
    def label_names(self) -> list[str]:
        """Gives the name of each label. The first is the background."""
        return list(self._describe().labels.names)

    def forward(
        self, images: Tensor | Sequence[Tensor], targets: Sequence[Mapping[str, Tensor]] | None = None
    ) -> list[dict[str, Tensor]] | dict[str, Tensor]:
        """Gives one dict of detections per image or, given targets, one dict of losses.

        In eval mode and without gradients the losses are repeatable and change nothing, which suits validation.
        """
        dtype = next(self.parameters()).dtype
        images = checked_images(images, dtype, self.transform.image_mean, self._card.spec.transform)
        if targets is not None:
            self._note_idle_norms()
            return self._losses(images, targets, LossOptions())
        if self.training:
            raise ZooError("The model is in training mode: pass targets, or call model.eval() first.")
        if self._card.reset_layers and not self._allows_untrained:
            check_trained(self, self._card.reset_layers)
            self._allows_untrained = True  # so that the layers are hashed only once
        with self._quickest_convolutions():
            found = self._detections(images)
        return self.roi_heads.second_stage().unpadded(found, images)

    @property
    def _is_learning(self) -> bool:
        """Tells whether losses are sampled at random. Lightning trains a model in whichever mode it was given."""
        return self.training or torch.is_grad_enabled()

    def _note_idle_norms(self) -> None:
        if self._is_learning and not self.training and any(isinstance(each, nn.BatchNorm2d) for each in self.modules()):
            warnings.warn(IDLE_NORMS, stacklevel=1)

    def _quickest_convolutions(self) -> AbstractContextManager:
        """Switches on Winograd's form for plain inference on a processor, in a model that is wide enough to gain."""
        gains = self._card.spec.is_wide and next(self.parameters()).is_cpu
        return WinogradMode() if gains and is_plain_inference() else nullcontext()

    def _detections(
        self,
        images: list[Tensor],
        score_threshold: Tensor | None = None,
        nms_threshold: Tensor | None = None,
        resizes: bool = True,
    ) -> Detections:
        _, batch, sizes = self._batch(images, resizes)
        if score_threshold is None:
            score_threshold = sizes.new_tensor(self.roi_heads.score_thresh)
        if nms_threshold is None:
            nms_threshold = sizes.new_tensor(self.roi_heads.nms_thresh)
        original_sizes = torch.stack([size_of(image) for image in images])
        found = self._detect(batch, sizes, original_sizes, score_threshold, nms_threshold)
        if not found.valid.any():
            check_variances(self)
        return found

    def _batch(
        self, images: list[Tensor], resizes: bool = True, at_random: bool = False
    ) -> tuple[list[Tensor], Tensor, Tensor]:
        """Gives the resized images, the batch that pads them to one size, and their sizes."""
        self.rpn.check_head()
        sides = self.transform.min_size
        if at_random:
            chosen = [sides[index] for index in torch.randint(len(sides), [len(images)]).tolist()]
        else:
            chosen = [sides[-1] for _ in images]
        if resizes:
            resized = [self.transform(image[None], side) for image, side in zip(images, chosen, strict=True)]
        else:
            resized = [self.transform.normalise(image[None]) for image in images]
        batch = self.transform.batched(resized).contiguous(memory_format=torch.channels_last)
        return resized, batch, torch.stack([size_of(image) for image in resized])

    def _losses(
        self, images: list[Tensor], targets: Sequence[Mapping[str, Tensor]], loss_options: LossOptions
    ) -> dict[str, Tensor]:
        if isinstance(targets, Mapping) or len(targets) != len(images):
            raise ZooError(f"targets must be a list with one dict for each of the {len(images)} images.")
        second_stage = self.roi_heads.second_stage()
        num_classes = second_stage.first_stage.num_classes()
        resized, batch, sizes = self._batch(images, loss_options.resizes, self._is_learning)
        truths = []
        for index, target in enumerate(targets):
            reader = TargetReader(target, f"Target {index}", images[index], resized[index])
            truth = reader.truth(num_classes)
            if reader.count:
                for head in second_stage.heads:
                    truth.head_targets.update(head.read_target(reader))
            truths.append(truth)

        seed = None if self._is_learning else torch.Generator().manual_seed(0)
        features = self.backbone(batch)
        proposals, rpn_losses = self.rpn.losses(batch, sizes, list(features.values()), truths, seed, loss_options)
        return second_stage.losses(features, proposals, truths, seed, loss_options) | rpn_losses

    def _describe(self) -> Card:
        """Gives the card, with what the user has assigned since the model was built.

        Other releases call this on a model from torch.hub, which runs its own copy of the package.
        """
        self.rpn.check_head()
        spec = self._card.spec
        assigned = assigned_settings(self, self.roi_heads._levels, spec.neck.skipped_levels)
        return self._card.with_spec(spec.override(assigned))

    def __prepare_scriptable__(self) -> ListDetector:
        """Gives TorchScript's compiler the module to take in place of this one."""
        if self.training:
            raise ZooError("A compiled model only predicts. Call model.eval() first.")
        scriptable = ListDetector(self)
        forget_freed_builtins(scriptable)
        return scriptable


def own_modules_of(model: nn.Module, card: Card) -> dict[str, nn.Module]:
    """Gives what a model has in the places that its card keeps for the user's own modules."""
    return {name: model.get_submodule(PLACES[name]) for name in card.spec.own_modules}


def _needed_modules(card: Card, given: Modules) -> dict[str, nn.Module]:
    names = card.spec.own_modules
    if not given.keys() >= set(names):
        keywords = ", ".join(f"{name}=module" for name in names)
        raise ZooError(
            f"{card.name} holds modules of your own, whose code no file stores. Give them in Python: "
            f"zoo.load_model(checkpoint, {keywords}). Its exported files need none."
        )
    return {name: given[name].cpu() for name in names}
