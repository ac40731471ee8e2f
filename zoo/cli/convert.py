"""`rcnn-zoo convert`."""

from dataclasses import replace

from ..errors import ZooError
from ..text import printable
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
    """Convert a detectron2, mmdetection or mmrotate checkpoint to one self-contained file.

    Parameters
    ----------
    checkpoint
        A .pth or .pkl file, or any other checkpoint, or a run's folder.
    output
        The .safetensors or .onnx file to write. For the catalogue's architectures, .onnx needs no torch.
    """
    from ..earlier import FileGuard
    from ..export.model_files import write_model_file
    from ..registry.listing import metadata_lines
    from ..registry.thresholds import metadata_to_store
    from ..registry.usage import shell_command
    from ..resolving.descriptions import metadata_of
    from ..resolving.locate import input_files, locate_file
    from ..resolving.resolve import resolve

    format = FORMATS.get(output.suffix.lower())
    if format is None or output.is_dir():
        raise ZooError(f"{output}: --output must be a file that ends in .safetensors or .onnx.")
    source = locate_file(checkpoint, "safetensors")
    guard = FileGuard(output.parent, overwrite, [source.path, *input_files(source.folder), config, labels])
    guard.check(output)
    options = ModelOptions(config=config, labels=labels, settings=settings)
    model = resolve(source, **options.keywords())
    model = replace(model, metadata=metadata_to_store(model.metadata))
    with guard.staging() as stage:
        write_model_file(model, stage / output.name, format)
    written = metadata_of(locate_file(output))
    print(printable("\n".join(metadata_lines(written))))
    if model.metadata.labels.are_placeholders:
        print("The checkpoint does not name its classes. Give their names with --labels.")
    print(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
    if format != "safetensors":
        command = shell_command("validate", output, "--against", checkpoint)
        print(f"To check it against the checkpoint (needs torch): {command}")
