"""What `train` returns."""

from pathlib import Path
from typing import Any

from ..display import Figures, Paragraph, image_html
from ..evaluation.report import describe_scores
from ..registry.run_files import CURVES
from ..text import plural


class RunMetrics(Figures):
    """The content of a finished run's `metrics.json`. It displays as the scores, and in a notebook the curves too."""

    def __init__(self, metrics: dict[str, Any], folder: Path) -> None:
        epochs = plural(len(metrics["epochs"]), "epoch")
        place = f"{metrics['name']}, a {metrics['model']}, is in {folder}."
        history = f"It was trained for {epochs}, and epoch {metrics['best_epoch']} was kept."
        paragraphs: list[Paragraph] = [[f"{place} {history}"]]
        for split in ("val", "test"):
            if split in metrics:
                first, *others = describe_scores(metrics[split])
                paragraphs += [[f"On the {split} split:", *first], *others]
        super().__init__(metrics, paragraphs)
        self._curves = (folder / CURVES).read_bytes()

    def _image_html(self) -> str:
        return image_html(self._curves, "image/png", "The loss and the validation AP of each epoch")
