"""`rcnn-zoo predict`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..earlier import FileGuard
from ..errors import ZooError, require, unknown
from ..files import locked
from ..text import plural, printable
from .options import AS_IT_IS, BY_DEFAULT, Model, ModelOptions, Output, Overwrite, RunOptions, Tile, listed


def predict(
    model: Model,
    images: list[Path],
    /,
    *,
    output: Output = Path("out"),
    threshold: float | None = None,
    format: list[str] | None = None,
    crops: bool = False,
    drawings: Annotated[bool, Parameter(name="--pictures", negative="--no-pictures")] = True,
    classes: list[str] | None = None,
    tile: Tile = None,
    pixel_range: tuple[float, float] | None = None,
    pixel_size: str | None = None,
    every: int = 1,
    resume: bool = False,
    overwrite: Overwrite = False,
    model_options: ModelOptions = AS_IT_IS,
    run_options: RunOptions = BY_DEFAULT,
) -> None:
    """Draw a model's detections on images and videos, and write them to files.

    Parameters
    ----------
    images
        Images, videos, folders of images, or patterns such as 'day*/*.jpg'.
    output
        The folder for all that is written.
    threshold
        The lowest score to keep. By default results.json has every detection, and all else the confident ones.
    format
        Any of coco (the default), csv, geojson, coco-dataset, voc, yolo and labelme. Repeat it, or use commas.
    crops
        Save each object as an image of its own.
    drawings
        Draw the detections.
    classes
        The names of the classes to keep. Repeat it, or use commas.
    pixel_range
        Black and white in images of more than 8 bits, such as 0 4095. By default each image is scaled by itself.
    pixel_size
        For the CSV's lengths and areas, such as 0.325um or 0.6m. By default it is what each file says.
    every
        Use every N-th frame of a video.
    resume
        Go on where the run in this folder stopped.
    """
    from ..media.pixel_sizes import parse_pixel_size
    from ..outputs.file_run import FileRun
    from ..outputs.formats import FORMATS, OutputOptions
    from ..outputs.journal import model_in_job
    from ..outputs.output_folder import OutputFolder
    from ..predictor import Predictor

    formats = listed(format or ["coco"])
    for name in formats:
        if name not in FORMATS:
            raise unknown("format", name, FORMATS)
    if every < 1:
        raise ZooError("every must be 1 or more.")
    if pixel_size and "csv" not in formats:
        raise ZooError("--pixel-size is for the lengths and areas of --format csv. Add that.")
    size = parse_pixel_size(pixel_size) if pixel_size else None
    sources = _sources(images, output)
    keywords: dict[str, Any] = model_options.keywords() | {"pixel_range": pixel_range}
    names = listed(classes) if classes else None
    predictor = Predictor(model, score_threshold=threshold, tile=tile, classes=names, **vars(run_options), **keywords)

    contract = predictor._runner.contract
    job = model_in_job(contract, _weights_hash(predictor._runner.engine))
    job |= {"threshold": threshold, "tile": predictor._runner.tile, "every": every, "pixel range": pixel_range}
    guard = FileGuard(output, overwrite, [*sources, *model_options.files(model)])
    folder = OutputFolder(guard, sources, contract.card, OutputOptions(formats, drawings, crops, names, size), job)
    run = FileRun(predictor._runner, folder, every)
    with locked(output):
        folder.prepare(resume)
        try:
            run.run(folder.remaining())
        except KeyboardInterrupt:
            print("\nStopped. The results so far are written, and --resume goes on from there.", file=sys.stderr)
            raise
    if run.failures:
        raise ZooError(f"{run.failures} of {plural(len(sources), 'image')} failed. See the errors above.")
    targets = ", ".join(str(writer.target) for writer in folder.writers)
    score = predictor._runner.drawing_threshold
    objects = plural(folder.journal.progress.shown, "object")
    print(printable(f"{objects} in total at a score of {score} or more -> {targets}"))


def _weights_hash(engine: Any) -> str:
    # An exported file records it, and an eager model has the tensors.
    from ..registry.state_hash import state_hash

    return state_hash(engine.model.state_dict()) if hasattr(engine, "model") else engine.contract.checkpoint_sha256


def _sources(arguments: list[Path], output: Path) -> list[Path]:
    """Gives each file once, in the order given."""
    from ..media.sources import files_named
    from ..media.video import is_video
    from ..outputs.last_run import without_earlier_outputs

    sources: dict[Path, Path] = {}
    for argument in arguments:
        found = files_named(argument, output)
        if found != [argument]:  # a folder of images may also be the output of another run
            searched = next(folder for folder in (argument, *argument.parents) if folder.is_dir())
            found = without_earlier_outputs(without_earlier_outputs(found, output), searched)
        for path in found:
            sources.setdefault(path.absolute(), path)
    if not sources:
        raise ZooError(f"{arguments[0]}: holds nothing but earlier drawings.")
    if not any(path.exists() for path in sources):
        raise ZooError(f"{next(iter(sources.values()))}: no such file or folder.")
    if any(map(is_video, sources)):
        require("A video", "video", "av")
    return list(sources.values())
