"""`rcnn-zoo publish`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..errors import ZooError, require
from .options import AllowUntrained, Config, LabelFile, Samples, Settings, Weights, overrides, resolved_model


def publish(
    model: str,
    /,
    *,
    repo: str | None = None,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    private: bool = False,
    weights: Weights = "default",
    config: Config = None,
    labels: LabelFile = None,
    settings: Settings = None,
    samples: Samples = None,
    allow_untrained: AllowUntrained = False,
) -> None:
    """Upload a checkpoint, its validated exports and a model card, or write them to a folder.

    Parameters
    ----------
    model
        One model, or a pattern such as '*' for those of the catalogue, each in a folder of its own.
    repo
        OWNER/NAME on the Hugging Face Hub. It is created if need be.
    output
        A folder to write to.
    private
        Upload only to a private repository. A new one is created so, and a public one is refused.
    """
    require("Publishing", "torch", "torch", "torchvision")
    import tempfile

    from ..api.publishing import write_catalogue, write_model
    from ..hub.hugging_face import SCHEME, create_repository, upload

    if not repo and not output:
        raise ZooError("Give --repo OWNER/NAME, or -o FOLDER.")
    is_pattern = "*" in model
    keywords = overrides(weights, settings, config, labels)
    if is_pattern and keywords:
        raise ZooError("--weights, --config, --labels and --set go with one model, not with a pattern.")
    resolved = None if is_pattern else resolved_model(model, keywords)
    if repo:
        repo = create_repository(repo, private)  # a missing login shows before the slow part
    with tempfile.TemporaryDirectory() as scratch:
        folder = output or Path(scratch)
        if resolved is None:
            files = write_catalogue(model, folder, repo, samples)
        else:
            files = write_model(resolved, folder, repo, samples, allow_untrained)
        if repo:
            upload(repo, folder, files, private)
    print(f"Published to {SCHEME}{repo}" if repo else f"Wrote {len(files)} files to {folder}")
