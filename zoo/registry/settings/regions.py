"""The settings of the box stages, and those that they share with the other RoI heads."""

# ruff: noqa: RUF009 (`setting` returns a field)

from dataclasses import Field, dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from ...errors import ZooError
from ..checks import Between, Count, CountOrZero, Positive, Share
from .base import CountsOrEmpty, NormSettings, PartNorm, PartSettings, setting

if TYPE_CHECKING:
    from ..outputs import Output

MAX_BOX_STAGES = 5
MAX_POOL_SIZE = 112

LevelNumbers = Annotated[tuple[CountOrZero, ...], Between(0)]  # the finest level is 0
BoxWeights = Annotated[tuple[Positive, ...], Between(4, 4)]
NumClasses = Annotated[int, Between(2)]  # with the background
PoolSize = Annotated[int, Between(1, MAX_POOL_SIZE)]

# LiteRT's int8 is dynamic: it measures the range of a layer's input on each call, and leaves its output in fp32.
Precision = Literal["fp16", "bf16", "int8", "dynamic_int8"]
Fp32Layers = dict[str, tuple[Precision, ...]]
BELOW_FP16: tuple[Precision, ...] = ("bf16", "int8", "dynamic_int8")


@dataclass(frozen=True)
class RegionSettings(PartSettings):
    """The settings common to box stages and heads. Each pools its RoIs, and declares its outputs and fp32 layers."""

    name: ClassVar[str]  # it stands for {} in a keyword, and starts the names of the part's layers
    layers: ClassVar[tuple[str, ...]] = ("roi_pool", "head", "predictor")  # a head may add further ones

    pool_size: PoolSize = setting(7, "{}_pool_size")
    pool_levels: LevelNumbers = setting((), "{}_pool_levels")  # empty means all that the neck offers for pooling
    own_sampling_ratio: Annotated[int, Between(-1)] = setting(-1, "{}_sampling_ratio")  # -1: roi_sampling_ratio
    roi_sampling_ratio: CountOrZero = 2
    roi_aligned: bool = False
    canonical_scale: Positive = setting(224.0, "{}_canonical_scale")  # the box size that maps to stride 16
    shared_head: bool = False  # the ResNet's last stage runs on each pooled region, before the part's own layers

    @classmethod
    def keyword_of(cls, field: Field) -> str:
        return super().keyword_of(field).format(cls.name)

    @property
    def sampling_ratio(self) -> int:
        return self.roi_sampling_ratio if self.own_sampling_ratio < 0 else self.own_sampling_ratio

    @property
    def side(self) -> int:
        """The side of the pooled features that the part's layers receive. A shared head halves it."""
        return (self.pool_size + 1) // 2 if self.shared_head else self.pool_size

    @property
    def outputs(self) -> list["Output"]:
        """Declare the outputs that the part adds to the graph contract.

        Import their classes here, and not at the top of the file: they need NumPy, without which `list` starts faster.

        Returns:
            An `Output`, or an instance of a subclass, for each per-detection output.
        """
        raise NotImplementedError

    @property
    def fp32_layers(self) -> Fp32Layers:
        """Declare the layers that stay in fp32 at reduced precision. By default it is the predictor, at all of them.

        Returns:
            For each such layer, the precisions at which it stays in fp32. A key is a module's path within the part,
            where * stands for any text, and covers its submodules too.
        """
        return {"predictor": ("fp16", *BELOW_FP16)}


@dataclass(frozen=True)
class BoxSettings(RegionSettings, NormSettings):
    name = "box"

    convs: CountsOrEmpty = setting((), "box_convs")
    fcs: CountsOrEmpty = setting((1024, 1024), "box_fcs")  # without any, the cells are averaged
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
    # One further stage for each value: the IoU from which that stage counts a box as foreground in training.
    cascade_iou_thresh: Annotated[tuple[Share, ...], Between(0, MAX_BOX_STAGES - 1)] = ()
    cascade_reg_weights: Annotated[tuple[BoxWeights, ...], Between(0)] = ()
    cascade_average: Literal["scores", "logits", "none"] = "scores"
    fg_iou_thresh: Share = setting(0.5, "box_fg_iou_thresh", for_training=True)
    bg_iou_thresh: Share = setting(0.5, "box_bg_iou_thresh", for_training=True)
    batch_size_per_image: Count = setting(512, "box_batch_size_per_image", for_training=True)
    positive_fraction: Share = setting(0.25, "box_positive_fraction", for_training=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        distinct_outputs = tuple(sorted(set(self.extra_outputs)))
        object.__setattr__(self, "extra_outputs", distinct_outputs)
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
        # They cost little, and a reduced precision there would move boxes and make scores equal.
        return {"predictor": ("int8",), "predictor.*cls_score": BELOW_FP16, "predictor.*bbox_pred": BELOW_FP16}

    @property
    def stages(self) -> dict[str, tuple[float, ...]]:
        """The box regression weights of each stage, by its layers' prefix: "box", "box2" and so on.

        Without `cascade_reg_weights`, the n-th stage has n times the weights of the first.
        """
        stages = {"box": self.reg_weights}
        for index in range(len(self.cascade_iou_thresh)):
            number = index + 2
            if self.cascade_reg_weights:
                stages[f"box{number}"] = self.cascade_reg_weights[index]
            else:
                stages[f"box{number}"] = tuple(number * weight for weight in self.reg_weights)
        return stages
