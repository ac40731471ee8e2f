"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..errors import ZooError

Model = Annotated[str, Parameter(help="A name from `rcnn-zoo list`, a model's file, or hf://owner/repo.")]
Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Data = Annotated[
    list[Path], Parameter(help="A folder or an annotation file, as the labelling tool saved it. May be repeated.")
]
DataFormat = Annotated[
    str | None,
    Parameter(
        help="The format to read, where a folder holds several: coco, voc, yolo, csv, masks, geojson, geopackage, "
        "shapefile, cvat, label-studio, labelme or via."
    ),
]
Val = Annotated[Path | None, Parameter(help="Validation data, in place of the data set's own.")]
Images = Annotated[Path | None, Parameter(help="The folder of the images, if it cannot be worked out.")]
Weights = Annotated[str, Parameter(help="A tag, a checkpoint or state dict, hf://owner/repo, or 'none'.")]
Settings = Annotated[
    list[str] | None, Parameter(name="--set", help="KEY=VALUE, such as box_score_thresh=0.5. May be repeated.")
]
Config = Annotated[
    Path | None, Parameter(help="The configuration of a detectron2 or mmdetection checkpoint, if it is not found.")
]
LabelFile = Annotated[Path | None, Parameter(help="Class names: a text file with one on each line, or COCO JSON.")]
Tile = Annotated[
    int | None, Parameter(help="Also look at large images in tiles of this many pixels; by default as in training.")
]
Samples = Annotated[Path | None, Parameter(help="A folder of your own images, to validate and calibrate on.")]
Runtime = Annotated[
    str | None, Parameter(help="For ONNX: onnxruntime, openvino or opencv. A name or a checkpoint also runs in torch.")
]
Threads = Annotated[int | None, Parameter(help="By default, the runtime chooses.")]
Device = Annotated[
    str | None, Parameter(help="For torch: auto, cpu, cuda, cuda:N or mps. For OpenVINO: its own names.")
]
Providers = Annotated[list[str] | None, Parameter(name="--provider", help="One of ONNX Runtime's. May be repeated.")]
ScoringData = Annotated[Path | None, Parameter(help="Labelled images. The report then holds the file's AP on them.")]
MaxApLoss = Annotated[
    float | None, Parameter(help="With --data, the AP that a lower precision may lose; by default 0.01.")
]
AllowUntrained = Annotated[bool, Parameter(help="Use layers that were reset and have not been trained since.")]
Overwrite = Annotated[
    bool, Parameter(help="Delete the last run's files instead of moving them to earlier/. Edited ones still move.")
]
Json = Annotated[bool, Parameter(help="Print the whole report, or the facts of a failure, as JSON.")]
Trust = Annotated[bool, Parameter(help="Run a TorchScript or .pt2 file from hf://, which is a program.")]


def listed(values: list[str]) -> list[str]:
    """Gives each value once, of an option that may be repeated or hold commas."""
    return list(dict.fromkeys(part.strip() for value in values for part in value.split(",")))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The options that say which weights, labels and settings a MODEL has."""

    weights: Weights = "default"
    config: Config = None
    labels: LabelFile = None
    settings: Settings = None

    def keywords(self) -> dict[str, Any]:
        """Gives the keywords of `create_model` for the options that were given."""
        import yaml

        from ..registry.spec import check_keywords

        found: dict[str, Any] = {key: getattr(self, key) for key in ("config", "labels") if getattr(self, key)}
        if self.weights != "default":
            found["weights"] = None if self.weights.lower() == "none" else self.weights
        for setting in self.settings or ():
            key, equals, text = (part.strip() for part in setting.partition("="))
            if not equals or not text:
                raise ZooError(f"--set {setting}: expected KEY=VALUE.")
            check_keywords([key], "label_names")
            try:  # names stay text: a class may be called `no`
                found[key] = yaml.load(text, yaml.BaseLoader if key == "label_names" else yaml.SafeLoader)
            except (yaml.YAMLError, ValueError):
                raise ZooError(f"--set {setting}: the value is not a number, a word or a [list].") from None
        return found

    def files(self, model: str) -> list[str | Path | None]:
        """Return the arguments that may name a file which is read."""
        checkpoints = [model, self.weights]
        return [*checkpoints, *(each.rpartition("#")[0] for each in checkpoints), self.config, self.labels]

    def resolve(self, model: str, **further: Any) -> Any:
        """Gives the settings, labels and tensors that a MODEL argument means with these options."""
        from ..resolving.locate import ArchitectureFile, locate
        from ..resolving.resolve import resolve

        keywords = self.keywords() | further
        location = locate(model, "safetensors")
        if isinstance(location, ArchitectureFile) and "weights" not in keywords:
            raise location.lacks_weights()
        return resolve(location, **keywords)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options that say where a model runs. They are keywords of `Predictor`."""

    runtime: Runtime = None
    device: Device = None
    providers: Providers = None
    threads: Threads = None
    trust: Trust = False
    allow_untrained: AllowUntrained = False


AS_IT_IS = ModelOptions()
BY_DEFAULT = RunOptions()
