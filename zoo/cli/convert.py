"""`rcnn-zoo convert`."""

from contextlib import nullcontext
from dataclasses import replace

from ..errors import ZooError
from .options import Config, LabelFile, ModelOptions, Output, Settings

FORMATS = {".safetensors": "safetensors", ".onnx": "onnx"}


def convert(
    checkpoint: str, /, *, output: Output, config: Config = None, labels: LabelFile = None, settings: Settings = None
) -> None:
    """Turn a checkpoint of detectron2 or mmdetection into one file that says what it is.

    Parameters
    ----------
    checkpoint
        A .pth or .pkl file.
    output
        A .safetensors file. Or a .onnx file, which needs no torch for the catalogue's architectures.
    """
    from ..checkpoints.checkpoint_files import read_checkpoint_file
    from ..checkpoints.headers import check_replaceable
    from ..checkpoints.tensor_checks import without_spare_heads
    from ..export.model_files import keeping_other_weights, write_model_file
    from ..registry.listing import card_lines
    from ..registry.state_hash import state_hash
    from ..registry.thresholds import card_to_store
    from ..resolving.locate import locate_file
    from ..resolving.resolve import resolve

    format = FORMATS.get(output.suffix.lower())
    if format is None or output.is_dir():
        raise ZooError(f"{output}: name a file that ends in .safetensors or .onnx.")
    is_export = format != "safetensors"
    source = locate_file(checkpoint, "safetensors")
    if output.exists() and output.samefile(source.path):
        raise ZooError(f"{output}: is the checkpoint itself. Choose another name.")
    model = resolve(source, **ModelOptions(config=config, labels=labels, settings=settings).keywords())
    model = replace(model, card=card_to_store(model.card))
    if not is_export and output.exists():  # the same weights may get other names or settings
        check_replaceable(output, "checkpoint")
        own = without_spare_heads(model.tensors, model.card.spec.heads)
        if state_hash(read_checkpoint_file(output).tensors) != state_hash(own):
            raise ZooError(
                f"{output}: holds other weights, which this would replace. Remove it, or choose another name."
            )
    with keeping_other_weights(output) if is_export else nullcontext():
        write_model_file(model, output, format)
    print(*card_lines(model.card), sep="\n")
    if model.card.labels.are_numbered:
        print("The checkpoint does not name its classes. Give their names with --labels.")
    print(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
    if is_export:
        print(f"With torch, this checks it against the checkpoint: rcnn-zoo validate {output} --against {checkpoint}")
