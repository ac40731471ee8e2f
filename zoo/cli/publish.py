"""`rcnn-zoo publish`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..errors import ZooError, require
from .options import Samples, Settings, Weights, eager_model


def publish(
    model: str,
    /,
    *,
    repo: str | None = None,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    private: bool = False,
    weights: Weights = "default",
    settings: Settings = None,
    samples: Samples = None,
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

    from ..catalogue import hub
    from ..export import publishing

    if not repo and not output:
        raise ZooError("Give --repo OWNER/NAME, or -o FOLDER.")
    if (several := "*" in model) and (weights != "default" or settings):
        raise ZooError("--weights and --set go with one model, not with a pattern.")
    source: Any = model if several else eager_model(model, weights, settings)
    repo = repo and hub.create(repo, private)  # a missing login shows before the slow part
    with tempfile.TemporaryDirectory() as scratch:
        folder = output or Path(scratch)
        files = (publishing.write_catalogue if several else publishing.write_model)(source, folder, repo, samples)
        if repo:
            hub.upload(repo, folder, files, private)
    print(f"Published to {hub.SCHEME}{repo}" if repo else f"Wrote {len(files)} files to {folder}")
