"""`rcnn-zoo publish`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..errors import ZooError, require
from ..files import locked
from .options import DEFAULT_MODEL_OPTIONS, WEIGHTS, AllowUntrained, ModelOptions, Overwrite, Samples


def publish(
    model: str,
    /,
    *,
    repo: str | None = None,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    private: bool = False,
    model_options: ModelOptions = DEFAULT_MODEL_OPTIONS,
    samples: Samples = None,
    allow_untrained: Annotated[AllowUntrained, WEIGHTS] = False,
    overwrite: Overwrite = False,
) -> None:
    """Publish a model, its validated exports and a model card to the Hugging Face Hub or a folder.

    Parameters
    ----------
    model
        One model, such as a run's folder. Or several catalogue models, as a pattern such as '*' or with commas.
    repo
        The repository on the Hugging Face Hub, as OWNER/NAME. It is created if it does not exist.
    output
        A folder to write the files to.
    private
        Upload only to a private repository. A new one is created as private, and a public one is refused.
    """
    require("Publishing", "torch", "torch", "torchvision")
    from ..hub.cache import cache_folder
    from ..hub.hugging_face import SCHEME, create_repository

    if not repo and not output:
        raise ZooError("Give --repo OWNER/NAME, or -o FOLDER.")
    is_pattern = ("*" in model or "," in model) and not Path(model).exists()
    keywords = model_options.keywords()
    if is_pattern and keywords:
        raise ZooError("--weights, --config, --labels and --set go with one model, not with a pattern.")
    resolved = None if is_pattern else model_options.resolve(model)
    if repo:
        repo = create_repository(repo, private)  # a missing login shows before the slow part
    from ..export.publishing import Destination, publish_catalogue, publish_model  # which imports torch

    # Exports that wait for their upload stay in the cache, so that an interrupted run can continue.
    folder = output or cache_folder() / "publishing" / str(repo)
    keep_files = bool(output)
    inputs = model_options.files(model)
    destination = Destination(folder, repo, private, keep_files, overwrite or not keep_files, inputs)
    with locked(destination.folder):
        if resolved is None:
            publish_catalogue(model, destination, samples)
        else:
            publish_model(resolved, destination, samples, allow_untrained)
    print(f"Published to {SCHEME}{repo}" if repo else f"Wrote the files to {output}")
