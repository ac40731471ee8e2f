"""`rcnn-zoo convert`."""

from dataclasses import replace

from ..errors import ZooError
from .options import Config, LabelFile, ModelOptions, Output, Overwrite, Settings

FORMATS = {".safetensors": "safetensors", ".onnx": "onnx"}


def convert(
    checkpoint: str,
    /,
    *,
    output: Output,
    config: Config = None,
    labels: LabelFile = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
) -> None:
    """Convert a detectron2 or mmdetection checkpoint to one self-contained file.

    Parameters
    ----------
    checkpoint
        A .pth or .pkl file.
    output
        The .safetensors or .onnx file to write. For the catalogue's architectures, .onnx needs no torch.
    """
    from ..earlier import FileGuard
    from ..export.model_files import write_model_file
    from ..registry.listing import metadata_lines
    from ..registry.thresholds import metadata_to_store
    from ..resolving.locate import locate_file
    from ..resolving.resolve import resolve

    format = FORMATS.get(output.suffix.lower())
    if format is None or output.is_dir():
        raise ZooError(f"{output}: --output must be a file that ends in .safetensors or .onnx.")
    source = locate_file(checkpoint, "safetensors")
    guard = FileGuard(output.parent, overwrite, [source.path, config, labels])
    guard.check(output)
    options = ModelOptions(config=config, labels=labels, settings=settings)
    model = resolve(source, **options.keywords())
    model = replace(model, metadata=metadata_to_store(model.metadata))
    with guard.staging() as stage:
        write_model_file(model, stage / output.name, format)
    print(*metadata_lines(model.metadata), sep="\n")
    if model.metadata.labels.are_placeholders:
        print("The checkpoint does not name its classes. Give their names with --labels.")
    print(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
    if format != "safetensors":
        print(f"To check it against the checkpoint (needs torch): rcnn-zoo validate {output} --against {checkpoint}")
