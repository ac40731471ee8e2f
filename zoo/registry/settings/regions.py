"""The box stages, and what they share with the heads."""

# ruff: noqa: RUF009 (`setting` returns a field)

from dataclasses import Field, dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from ...errors import ZooError
from ..checks import Between, Count, CountOrZero, Positive, Share
from .base import CountsOrNone, NormSettings, PartNorm, PartSettings, setting

if TYPE_CHECKING:
    from ..outputs import Output

MAX_BOX_STAGES = 5
MAX_POOL_SIZE = 112

LevelNumbers = Annotated[tuple[CountOrZero, ...], Between(0)]  # the finest level is 0
BoxWeights = Annotated[tuple[Positive, ...], Between(4, 4)]
NumClasses = Annotated[int, Between(2)]  # with the background
PoolSize = Annotated[int, Between(1, MAX_POOL_SIZE)]

# LiteRT's int8 is dynamic: it finds the range of a layer's input on each call, and leaves its output in fp32.
Precision = Literal["fp16", "bf16", "int8", "dynamic_int8"]
Fp32Layers = dict[str, tuple[Precision, ...]]
BELOW_FP16: tuple[Precision, ...] = ("bf16", "int8", "dynamic_int8")


@dataclass(frozen=True)
class RegionSettings(PartSettings):
    """What box stages and heads have in common: each pools its regions, and declares its outputs and fp32 layers."""

    name: ClassVar[str]  # it stands for {} in a keyword, and starts the names of the part's layers
    layers: ClassVar[tuple[str, ...]] = ("roi_pool", "head", "predictor")  # a head may add further ones

    pool_size: PoolSize = setting(7, "{}_pool_size")
    pool_levels: LevelNumbers = setting((), "{}_pool_levels")  # none stands for those that the neck has for pooling
    own_sampling_ratio: Annotated[int, Between(-1)] = setting(-1, "{}_sampling_ratio")  # -1 follows the next
    roi_sampling_ratio: CountOrZero = 2
    roi_aligned: bool = False
    canonical_scale: Positive = setting(224.0, "{}_canonical_scale")  # from this side on, the stride is 16
    shared_head: bool = False  # the ResNet's last stage runs on each pooled region, before the part's own layers

    @classmethod
    def keyword_of(cls, field: Field) -> str:
        return super().keyword_of(field).format(cls.name)

    @property
    def sampling_ratio(self) -> int:
        return self.roi_sampling_ratio if self.own_sampling_ratio < 0 else self.own_sampling_ratio

    @property
    def side(self) -> int:
        """Gives the side of what the part's own layers read."""
        return (self.pool_size + 1) // 2 if self.shared_head else self.pool_size

    @property
    def outputs(self) -> list["Output"]:
        """Declare the outputs that the part adds to the graph contract.

        Import their kinds here, and not at the top of the file: they need NumPy, without which `list` starts faster.
        """
        raise NotImplementedError

    @property
    def fp32_layers(self) -> Fp32Layers:
        """Declare the layers that stay in fp32, each with the precisions in which it does.

        A key is a module's path within the part, where * stands for any text. It includes all that the module holds.
        """
        return {"predictor": ("fp16", *BELOW_FP16)}


@dataclass(frozen=True)
class BoxSettings(RegionSettings, NormSettings):
    name = "box"

    convs: CountsOrNone = setting((), "box_convs")
    fcs: CountsOrNone = setting((1024, 1024), "box_fcs")  # without any, the cells are averaged
    own_norm: PartNorm = setting("head_norm", "box_norm")
    num_classes: NumClasses = 91
    is_class_agnostic: bool = setting(False, "class_agnostic_boxes")
    reg_weights: BoxWeights = setting((10.0, 10.0, 5.0, 5.0), "bbox_reg_weights")
    limit_shrinking: bool = False
    scoring: Literal["softmax", "sigmoid"] = setting("softmax", "box_scoring")
    score_thresh: Share = setting(0.05, "box_score_thresh")
    nms_thresh: Share = setting(0.5, "box_nms_thresh")
    class_agnostic_nms: bool = False
    final_nms_thresh: Share = 1.0  # of a further NMS among the detections, across their classes
    detections_per_img: Count = setting(100, "box_detections_per_img")
    extra_outputs: Annotated[tuple[Literal["class_scores", "embeddings"], ...], Between(0)] = ()
    # One further stage for each value: the overlap from which that stage learns a box as an object.
    cascade_iou_thresh: Annotated[tuple[Share, ...], Between(0, MAX_BOX_STAGES - 1)] = ()
    cascade_reg_weights: Annotated[tuple[BoxWeights, ...], Between(0)] = ()
    cascade_average: Literal["scores", "logits"] = "scores"
    fg_iou_thresh: Share = setting(0.5, "box_fg_iou_thresh", for_training=True)
    bg_iou_thresh: Share = setting(0.5, "box_bg_iou_thresh", for_training=True)
    batch_size_per_image: Count = setting(512, "box_batch_size_per_image", for_training=True)
    positive_fraction: Share = setting(0.25, "box_positive_fraction", for_training=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "extra_outputs", tuple(sorted(set(self.extra_outputs))))
        if len(self.cascade_reg_weights) not in (0, len(self.cascade_iou_thresh)):
            raise ZooError("cascade_reg_weights must have a list of 4 values for each value of cascade_iou_thresh.")
        if "embeddings" in self.extra_outputs and not self.fcs:
            raise ZooError("embeddings are the output of the last of box_fcs, and this model has none.")

    @property
    def outputs(self) -> list["Output"]:
        from ..outputs import Output

        shapes = {"class_scores": (self.num_classes,), "embeddings": self.fcs[-1:]}
        return [Output(name, shapes[name], floors={}) for name in self.extra_outputs]

    @property
    def fp32_layers(self) -> Fp32Layers:
        # They cost little, and a lower precision there would move boxes and make scores equal.
        return {"predictor": ("int8",), "predictor.*cls_score": BELOW_FP16, "predictor.*bbox_pred": BELOW_FP16}

    @property
    def stages(self) -> dict[str, tuple[float, ...]]:
        """Gives each stage's name among the layers, and its box weights. By default the n-th's are n-fold."""
        numbers = range(2, len(self.cascade_iou_thresh) + 2)
        further = self.cascade_reg_weights or [tuple(number * each for each in self.reg_weights) for number in numbers]
        return {"box": self.reg_weights} | {f"box{number}": further[number - 2] for number in numbers}
