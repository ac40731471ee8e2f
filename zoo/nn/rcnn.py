"""The whole detector."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import ZooError
from ..ops.full_precision import full_precision
from ..ops.target import forget_freed_builtins
from ..ops.winograd import WinogradMode, is_plain_inference
from ..registry.metadata import Metadata
from ..registry.own_modules import PLACES, Modules
from ..text import plural
from .assigned_settings import assigned_settings
from .backbone import Backbone
from .detector import Detector, ListDetector
from .geometry import proposal_geometry
from .inputs import TargetReader, checked_images
from .layers import check_variances
from .loss_options import LossOptions
from .part import mark_as_built
from .reset_layers import check_trained
from .roi_heads import RoIHeads
from .rpn import RPN
from .second_stage import Detections
from .transform import Transform, size_of

EVAL_MODE_WARNING = (
    "The model is being trained in eval mode, so its batch norms keep their statistics. To update them too, call "
    "model.train(). Lightning does not do that for you."
)


class RCNN(Detector):
    """A Faster, Mask, Keypoint or Oriented R-CNN in eager PyTorch, which is called as torchvision's models are.

    Get one from `create_model`, `load_model` or `from_torchvision`. Its state dict has torchvision's keys. Assigning
    to one of its parts, as in `model.roi_heads.score_thresh = 0.5`, either takes effect or raises `ZooError`.

    Attributes:
        transform: Resizes, normalises and pads the images. It has `min_size`, `max_size`, `image_mean` and `image_std`.
        backbone: The backbone, as `backbone.body`, and its neck, as `backbone.fpn`.
        rpn: The region proposal network. It has `anchor_generator`, `head`, `score_thresh` and `nms_thresh`.
        roi_heads: The box stages and per-box heads, under torchvision's names such as `box_predictor` and
            `mask_head`. It has `score_thresh`, `nms_thresh` and `detections_per_img`.

    Example:
        ```python
        import torch
        import zoo

        model = zoo.create_model("maskrcnn_resnet18_fpn_lite")
        model.roi_heads.score_thresh = 0.5
        with torch.no_grad():
            detections = model([torch.rand(3, 240, 320)])[0]
        print(detections["boxes"], detections["masks"].shape)
        ```
    """

    def __init__(self, metadata: Metadata, pretrained_backbone: bool = False, modules: Modules | None = None) -> None:
        """Build the model that the metadata describes, with the user's `modules` in the places it lists for them."""
        spec = metadata.spec
        custom_modules = _needed_modules(metadata, modules or {})
        backbone = Backbone(spec, pretrained_backbone, custom_modules.get("backbone"))
        levels = backbone.fpn.levels()
        if spec.anchors.levels != len(levels.names):
            raise ZooError(
                f"anchor_sizes has {plural(spec.anchors.levels, 'level')}, but {spec.backbone.name} gives "
                f"{len(levels.names)} with neck = {spec.neck.name}."
            )
        if "backbone" in custom_modules:
            strides = tuple(levels.strides.values())
            if spec.anchors.strides not in ((), strides):
                raise ZooError(
                    f"backbone: its maps have the strides {strides}, but anchor_strides is {spec.anchors.strides}."
                )
        rpn = RPN(spec.rpn, spec.anchors, proposal_geometry(spec), levels.channels, custom_modules.get("rpn_head"))
        transform = Transform(spec.transform)
        roi_heads = RoIHeads(spec, levels, pretrained_backbone, custom_modules)
        super().__init__(transform, backbone, rpn, roi_heads)
        self._metadata = metadata
        self._allows_untrained = False
        mark_as_built(self)

    def _allows_new_attribute(self, name: str, value: Any) -> bool:
        # Users keep things of their own on a whole model, such as a loss or a list of names.
        repeats_a_setting = isinstance(value, int | str) and self._metadata.spec.to_dict().get(name) == value
        return super()._allows_new_attribute(name, value) or repeats_a_setting or not self._looks_like_a_setting(name)

    @property
    def label_names(self) -> list[str]:
        """The class name of each label, so that `label_names[label]` names a detection. Index 0 is the background."""
        return list(self._describe().labels.names)

    def forward(
        self, images: Tensor | Sequence[Tensor], targets: Sequence[Mapping[str, Tensor]] | None = None
    ) -> list[dict[str, Tensor]] | dict[str, Tensor]:
        """Detect objects in images or, given targets, compute the training losses.

        In eval mode and without gradients, the losses are repeatable and change nothing, which suits validation.

        Args:
            images: A list of `[C, H, W]` tensors of any sizes, as floats from 0 to 1 or as uint8, and not normalised.
                A stacked batch, a single image and grey images are accepted too. A model with `band_ranges` expects
                the pixel values as they are stored.
            targets: One dict per image, with `boxes` `[N, 4]` as `(x1, y1, x2, y2)` and `labels` `[N]` from 1. A mask
                head also needs `masks` `[N, H, W]`, and a keypoint head `keypoints` `[N, K, 3]` as
                `(x, y, visibility)`. An optional `iscrowd` `[N]` marks boxes that are neither object nor background.
                An oriented model reads `rotated_boxes` `[N, 5]` in place of `boxes`, as `(x, y, width, height, angle)`
                with the angle in radians, clockwise.

        Returns:
            Without targets, one dict per image with `boxes` `[N, 4]`, `labels` `[N]` and `scores` `[N]`, best first
                and in the original image's pixels. A mask head adds `masks` `[N, 1, H, W]`, as probabilities. A
                keypoint head adds `keypoints` `[N, K, 3]`, as `(x, y, 1)`, and their logits `keypoints_scores`
                `[N, K]`. An oriented model adds `rotated_boxes` `[N, 5]`. With targets, one dict of scalar losses by
                name.

        Raises:
            ZooError: If an image or a target has the wrong type, shape or range, if targets are missing in training
                mode, or if layers that were reset for new `label_names` have not been trained.

        Example:
            ```python
            import torch
            import zoo

            model = zoo.create_model("fasterrcnn_resnet18_fpn_lite").train()
            target = {"boxes": torch.tensor([[20.0, 30.0, 120.0, 200.0]]), "labels": torch.tensor([1])}
            losses = model([torch.rand(3, 240, 320)], [target])
            sum(losses.values()).backward()
            ```
        """
        dtype = next(self.parameters()).dtype
        images = checked_images(images, dtype, self.transform.image_mean, self._metadata.spec.transform)
        if targets is not None:
            self._warn_if_training_in_eval_mode()
            return self._losses(images, targets, LossOptions())
        if self.training:
            raise ZooError("The model is in training mode: pass targets, or call model.eval() first.")
        if self._metadata.reset_layers and not self._allows_untrained:
            check_trained(self, self._metadata.reset_layers)
            self._allows_untrained = True  # so that the layers are hashed only once
        with self._fastest_convolutions():
            detections = self._detections(images)
        return self.roi_heads.second_stage().unpadded(detections, images)

    @property
    def _is_training_step(self) -> bool:
        """Whether the losses are sampled at random. Lightning trains a model in whichever mode it was given."""
        return self.training or torch.is_grad_enabled()

    def _warn_if_training_in_eval_mode(self) -> None:
        trains_in_eval_mode = self._is_training_step and not self.training
        if trains_in_eval_mode and any(isinstance(module, nn.BatchNorm2d) for module in self.modules()):
            warnings.warn(EVAL_MODE_WARNING, stacklevel=1)

    def _fastest_convolutions(self) -> AbstractContextManager:
        """Return a context that uses Winograd convolutions for CPU inference, if the model is wide enough to gain."""
        would_gain = self._metadata.spec.is_wide and next(self.parameters()).is_cpu
        return WinogradMode() if would_gain and is_plain_inference() else nullcontext()

    def _detections(
        self,
        images: list[Tensor],
        score_threshold: Tensor | None = None,
        nms_threshold: Tensor | None = None,
        resizes: bool = True,
    ) -> Detections:
        """Return padded detections for checked images [C, H, W]. A threshold of None is the model's own."""
        _, batch, sizes = self._batch(images, resizes)
        if score_threshold is None:
            score_threshold = sizes.new_tensor(self.roi_heads.score_thresh)
        if nms_threshold is None:
            nms_threshold = sizes.new_tensor(self.roi_heads.nms_thresh)
        original_sizes = torch.stack([size_of(image) for image in images])
        with full_precision(batch.device):
            detections = self._detect(batch, sizes, original_sizes, score_threshold, nms_threshold)
        if not detections.valid.any():
            check_variances(self)
        return detections

    def _batch(
        self, images: list[Tensor], resizes: bool = True, random_size: bool = False
    ) -> tuple[list[Tensor], Tensor, Tensor]:
        """Return the resized images, their padded batch [B, C, H, W], and their sizes [B, 2] as (width, height)."""
        self.rpn.check_head()
        size_choices = self.transform.min_size
        if random_size:
            draws = torch.randint(len(size_choices), [len(images)]).tolist()
            min_sizes = [size_choices[index] for index in draws]
        else:
            min_sizes = [size_choices[-1] for _ in images]
        if resizes:
            resized = [self.transform(image[None], side) for image, side in zip(images, min_sizes, strict=True)]
        else:
            resized = [self.transform.normalise(image[None]) for image in images]
        batch = self.transform.batched(resized).contiguous(memory_format=torch.channels_last)
        return resized, batch, torch.stack([size_of(image) for image in resized])

    def _losses(
        self, images: list[Tensor], targets: Sequence[Mapping[str, Tensor]], loss_options: LossOptions
    ) -> dict[str, Tensor]:
        """Compute the losses of all stages by name, for checked images [C, H, W] and torchvision's targets."""
        if isinstance(targets, Mapping) or len(targets) != len(images):
            raise ZooError(f"targets must be a list of {plural(len(images), 'dict')}, one for each image.")
        second_stage = self.roi_heads.second_stage()
        num_classes = second_stage.first_stage.num_classes()
        resized, batch, sizes = self._batch(images, loss_options.resizes, self._is_training_step)
        is_rotated = self._metadata.spec.geometry.is_rotated
        truths = []
        for index, target in enumerate(targets):
            reader = TargetReader(target, f"Target {index}", images[index], resized[index], is_rotated)
            truth = reader.truth(num_classes)
            if reader.count:
                for head in second_stage.heads:
                    truth.head_targets.update(head.read_target(reader))
            truths.append(truth)

        generator = None if self._is_training_step else torch.Generator().manual_seed(0)
        features = self.backbone(batch)
        levels = list(features.values())
        proposals, rpn_losses = self.rpn.losses(batch, sizes, levels, truths, generator, loss_options)
        return second_stage.losses(features, proposals, truths, generator, loss_options) | rpn_losses

    def _describe(self) -> Metadata:
        """Return the metadata, with the settings that the user has assigned since the model was built.

        Other releases call this on a model from torch.hub, which runs its own copy of the package.
        """
        self.rpn.check_head()
        spec = self._metadata.spec
        assigned = assigned_settings(self, self.roi_heads._levels, spec.neck.skipped_levels)
        return self._metadata.with_spec(spec.override(assigned))

    def __prepare_scriptable__(self) -> ListDetector:
        """Return the module that TorchScript compiles in place of this one."""
        if self.training:
            raise ZooError("A compiled model only predicts. Call model.eval() first.")
        scriptable = ListDetector(self)
        forget_freed_builtins(scriptable)
        return scriptable


def own_modules_of(model: nn.Module, metadata: Metadata) -> dict[str, nn.Module]:
    """Return the model's custom modules, by the names that the setting `own_modules` lists."""
    return {name: model.get_submodule(PLACES[name]) for name in metadata.spec.own_modules}


def _needed_modules(metadata: Metadata, modules: Modules) -> dict[str, nn.Module]:
    names = metadata.spec.own_modules
    if not modules.keys() >= set(names):
        keywords = ", ".join(f"{name}=module" for name in names)
        raise ZooError(
            f"{metadata.name} holds modules of your own, whose code no file stores. Pass them in Python: "
            f"zoo.load_model(checkpoint, {keywords}). Its exported files need none."
        )
    return {name: modules[name].cpu() for name in names}
