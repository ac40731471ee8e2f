"""`rcnn-zoo publish`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..errors import ZooError, require
from ..files import locked
from .options import AS_IT_IS, AllowUntrained, ModelOptions, Overwrite, Samples


def publish(
    model: str,
    /,
    *,
    repo: str | None = None,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    private: bool = False,
    model_options: ModelOptions = AS_IT_IS,
    samples: Samples = None,
    allow_untrained: AllowUntrained = False,
    overwrite: Overwrite = False,
) -> None:
    """Upload a checkpoint, its validated exports and a model card, or write them to a folder.

    Parameters
    ----------
    model
        One model, or several of the catalogue: a pattern such as '*', or names with commas between. Each then gets a
        folder of its own.
    repo
        OWNER/NAME on the Hugging Face Hub. It is created if need be.
    output
        A folder to write to.
    private
        Upload only to a private repository. A new one is created so, and a public one is refused.
    """
    require("Publishing", "torch", "torch", "torchvision")
    from ..hub.cache import cache_folder
    from ..hub.hugging_face import SCHEME, create_repository

    if not repo and not output:
        raise ZooError("Give --repo OWNER/NAME, or -o FOLDER.")
    is_pattern = "*" in model or ("," in model and not Path(model).exists())
    keywords = model_options.keywords()
    if is_pattern and keywords:
        raise ZooError("--weights, --config, --labels and --set go with one model, not with a pattern.")
    resolved = None if is_pattern else model_options.resolve(model)
    if repo:
        repo = create_repository(repo, private)  # a missing login shows before the slow part
    from ..export.publishing import Destination, publish_catalogue, publish_model  # which imports torch

    # Exports that wait for their upload stay in the cache, so that a run that was stopped can go on.
    folder = output or cache_folder() / "publishing" / str(repo)
    to = Destination(folder, repo, private, bool(output), overwrite or not output, model_options.files(model))
    with locked(to.folder):
        if resolved is None:
            publish_catalogue(model, to, samples)
        else:
            publish_model(resolved, to, samples, allow_untrained)
    print(f"Published to {SCHEME}{repo}" if repo else f"Wrote the files to {output}")
