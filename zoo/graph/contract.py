"""The graph contract: an exported file's inputs and outputs, and the metadata stored in it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from ..registry.documents import parsed
from ..registry.metadata import Metadata
from ..registry.presets import ALIGNED_OPSET, Preset
from ..registry.run_summary import model_hash

THRESHOLDS = ("score_threshold", "nms_threshold")
INPUTS = ("images", "input", *THRESHOLDS)
PER_IMAGE = ("num_detections", "overflow")  # the other outputs have a row for each detection
# The bits of `overflow`, each with the option that raises its bound.
OUT_OF_ROUNDS, OUT_OF_CANDIDATES = 1, 2
BOUNDS = {OUT_OF_ROUNDS: "nms_rounds", OUT_OF_CANDIDATES: "nms_candidates"}
TENSORRT_TOP_K = 3840  # TensorRT's limit on k

Signature = dict[str, tuple[str, list]]  # the type and shape of each input and output


@dataclass(frozen=True)
class Contract:
    """An exported file's metadata, from which its inputs and outputs follow."""

    metadata: Metadata
    preset: Preset = field(default_factory=Preset)
    checkpoint_sha256: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    validation: dict[str, Any] | None = None
    runtime: str | None = None  # for a format that only one runtime opens
    # Substitutes for the types that the file's format lacks. Its backend knows them, so files do not store them.
    other_types: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(name for name in self.declared_signature() if name in INPUTS)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(name for name in self.declared_signature() if name not in INPUTS)

    @property
    def thresholds(self) -> dict[str, float]:
        """The model's thresholds, under the names of a tunable file's inputs."""
        spec = self.metadata.spec
        return {"score_threshold": spec.box.score_thresh, "nms_threshold": spec.box.nms_thresh}

    @property
    def benefits_from_cpu_graph(self) -> bool:
        """Whether this ONNX file would run faster in ONNX Runtime if it were optimised for the CPU."""
        preset = self.preset
        if preset.target or (preset.opset or 0) < ALIGNED_OPSET:
            return False
        return preset.precision == "int8" or (preset.precision == "fp32" and self.metadata.spec.is_wide)

    @property
    def passed_cpu_graph(self) -> str | None:
        """The fingerprint of the CPU-optimised graph that passed validation for this file, if one did."""
        return (self.validation or {}).get("cpu_graph", {}).get("fingerprint")

    def signature(self, batch: int | str, height: int | str, width: int | str) -> Signature:
        """Return every engine's inputs and outputs, in order, for images of this shape."""
        spec = self.metadata.spec
        rows = [batch, spec.box.detections_per_img]
        image_shape = [batch, height, width, spec.transform.input_bands]
        ports: Signature = {"images": (spec.transform.input_type, image_shape)}
        if self.preset.tunable:
            ports |= {name: ("float32", []) for name in THRESHOLDS}
        ports["boxes"] = ("float32", [*rows, 4])
        ports["scores"] = ("float32", rows)
        ports["labels"] = ("int64", rows)
        ports["num_detections"] = ("int64", [batch])
        for name, output in spec.head_outputs.items():
            ports[name] = (output.dtype, [*rows, *output.shape])
        if self.preset.paste_masks:
            ports["masks"] = ("bool", [*rows, height, width])
        if self.preset.interface == "torchvision" and "keypoints" in ports:
            ports["keypoints_scores"] = ("float32", [*rows, spec.num_keypoints])
        if self.preset.is_edge:
            ports["overflow"] = ("int64", [batch])
        return ports

    def declared_signature(self) -> Signature:
        """Return the inputs and outputs that the file declares: `signature` in its preset's layout and types.

        A dynamic axis is given by its name.
        """
        preset = self.preset
        batch = preset.batch or "batch"
        height, width = preset.size or ("height", "width")
        ports = self.signature(batch, height, width)

        dtype, shape = ports["images"]
        if preset.channels_first:
            shape = [batch, shape[-1], height, width]
        lacks_16_bit_integers = preset.target in ("edge", "tensorrt")
        if preset.float_input or (lacks_16_bit_integers and dtype != "uint8"):
            dtype = "float32"
        ports["images"] = (dtype, shape)

        if preset.interface == "torchvision":
            ports = _as_torchvision(ports)
        elif preset.interface == "mmdeploy":
            ports = _as_mmdeploy(ports)
        return {name: (self.other_types.get(dtype, dtype), shape) for name, (dtype, shape) in ports.items()}

    def exceeded_bounds(self, overflow: int) -> str:
        """Explain a value of an edge file's output `overflow`, with the remedy."""
        keys = [key for bit, key in BOUNDS.items() if overflow & bit]
        bounds = " and ".join(f"{key} = {getattr(self.preset, key)}" for key in keys)
        options = " and ".join(f"--{key.replace('_', '-')}" for key in keys)
        keywords = " and ".join(f"{key}=" for key in keys)
        return (
            f"NMS exceeded the file's {bounds}, so detections may differ. "
            f"Export it with more {options} ({keywords} in Python)"
        )

    def metadata_with_ap(self, scores: Mapping[str, Any]) -> Metadata:
        """Return the metadata with this file's `scores`, by split, as its run's AP, if they hold for its model too."""
        metadata = self.metadata
        if metadata.run is None or not self.preset.keeps_accuracy:
            return metadata
        measured_on = model_hash(self.checkpoint_sha256, metadata.spec, metadata.tile)
        return replace(metadata, run=metadata.run.with_ap(scores, measured_on))

    def to_dict(self) -> dict[str, Any]:
        """Return the contract as files store it. It states the run's AP only if that holds for this very file."""
        metadata = self.metadata.for_weights(self.checkpoint_sha256)
        if not self.preset.keeps_accuracy:
            metadata = metadata.without_ap()
        document = asdict(self)
        del document["metadata"], document["other_types"]
        return metadata.to_dict() | document

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_json(cls, text: str | bytes | None, source: object) -> Self:
        with parsed(text, source) as document:
            return cls(
                metadata=Metadata.from_dict(document),
                preset=Preset(**document["preset"]),
                checkpoint_sha256=document["checkpoint_sha256"],
                versions=document["versions"],
                validation=_without_template_results(document["validation"]),
                runtime=document.get("runtime"),
            )


def _as_torchvision(ports: Signature) -> Signature:
    """Convert to torchvision's interface: one image in, and a row per detection out, with full-size soft masks."""
    _, (_, *image_shape) = ports["images"]
    converted: Signature = {"images": ("float32", image_shape)}
    converted |= {name: ports[name] for name in THRESHOLDS if name in ports}
    for name in ("boxes", "labels", "scores", "masks", "keypoints", "keypoints_scores"):
        if name in ports:
            dtype, shape = ports[name]
            converted[name] = (dtype, ["detections", *shape[2:]])
    if "masks" in ports:
        converted["masks"] = ("float32", ["detections", 1, *image_shape[1:]])
    return converted


def _as_mmdeploy(ports: Signature) -> Signature:
    """Convert to mmdeploy's interface: resized, normalised images in, and each box with its score in one row out."""
    converted: Signature = {"input": ports["images"]}
    converted |= {name: ports[name] for name in THRESHOLDS if name in ports}
    _, scores_shape = ports["scores"]
    converted["dets"] = ("float32", [*scores_shape, 5])
    converted |= {name: ports[name] for name in ("labels", "masks", "overflow") if name in ports}
    return converted


def unvalidated_report(template_runtime: str, warnings: list[str]) -> dict[str, Any]:
    """Return the report of a file that was built from a template, and never compared with its own model."""
    return {"passed": None, "other_weights": True, "template_validated_in": template_runtime, "warnings": warnings}


def _without_template_results(report: dict[str, Any] | None) -> dict[str, Any] | None:
    # Release 5fcd05b copied a template's whole report into each file that it built with other weights.
    if report and report.get("other_weights") and report["passed"]:
        return unvalidated_report(report["runtime"], report["warnings"])
    return report


def top_k_warnings(largest: int) -> list[str]:
    """Return the report's warnings for a graph whose largest TopK has this k."""
    if largest < TENSORRT_TOP_K:
        return []
    return [f"TensorRT will not accept this file: a TopK has k = {largest}, and must be under {TENSORRT_TOP_K}."]
