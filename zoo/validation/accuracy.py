"""Measure a file's AP on labelled images, and compare it with that of its graph in fp32."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import ZooError
from ..files import PathLike
from ..inference.engine import Engine
from ..registry.labels import Labels
from ..registry.metadata import Metadata
from .report import Disagreement

DEFAULT_MAX_AP_LOSS = 0.01


@dataclass(frozen=True)
class LabelledData:
    records: list[Any]  # to score on
    labels: Labels
    samples: list[PathLike]  # to validate and calibrate on: of the training split, if there are several
    max_ap_loss: float


def load_labelled(
    data: PathLike | Sequence[PathLike] | None,
    images: PathLike | None,
    max_ap_loss: float | None,
    metadata: Metadata,
    data_format: str | None = None,
) -> LabelledData | None:
    """Load the dataset on which to measure AP, or return None if `data` is None."""
    if data is None:
        if images is not None or max_ap_loss is not None:
            raise ZooError(
                "--max-ap-loss and --images need --data: labelled images to measure AP on. "
                "In Python, these are max_ap_loss=, images= and data=."
            )
        return None
    if max_ap_loss is None:
        max_ap_loss = DEFAULT_MAX_AP_LOSS
    if not 0 <= max_ap_loss <= 1:
        raise ZooError(f"max_ap_loss must be from 0 to 1, not {max_ap_loss}.")
    # Imported late, since they need pycocotools, which torch.hub's users may lack.
    from ..data import load_dataset
    from ..data.seen_images import splits_to_score
    from ..evaluation.matching import match_classes

    dataset = splits_to_score(load_dataset(data, images=images, data_format=data_format), metadata)
    match_classes(metadata.labels, dataset.labels)
    records = next(dataset.splits[split] for split in ("val", "test", "train") if split in dataset.splits)
    samples: list[PathLike] = [record.source for record in dataset.splits.get("train", records)]
    return LabelledData(records, dataset.labels, samples, max_ap_loss)


def judge_accuracy(engine: Engine, fp32_engine: Engine | None, labelled: LabelledData) -> dict[str, Any]:
    """Return the report's `accuracy`, or raise Disagreement. `fp32_engine` is None for a file that is itself fp32."""
    aps = _average_precisions(engine, labelled)
    entry: dict[str, Any] = {"pictures": len(labelled.records), "AP": aps}
    if fp32_engine is None:
        return entry
    fp32_aps = _average_precisions(fp32_engine, labelled)
    entry |= {"fp32_AP": fp32_aps, "max_ap_loss": labelled.max_ap_loss}
    if not any(fp32_aps.values()):
        raise Disagreement("even in fp32 its AP on the data is 0, so no loss can be measured", accuracy=entry)
    for kind, ap in aps.items():
        if fp32_aps[kind] - ap > labelled.max_ap_loss:
            raise Disagreement(
                f"its {kind} AP is {ap:.3f}, against {fp32_aps[kind]:.3f} in fp32, and may be "
                f"{labelled.max_ap_loss:g} lower at most. Keep a higher precision, or raise --max-ap-loss "
                "(max_ap_loss= in Python)",
                stage="rounding",
                accuracy=entry,
            )
    return entry


def _average_precisions(engine: Engine, labelled: LabelledData) -> dict[str, float]:
    from ..evaluation.scoring import KINDS, evaluate

    scores = evaluate(engine, labelled.records, labelled.labels)
    aps = {kind: scores[kind]["AP"] for kind in KINDS if kind in scores}
    return {kind: ap for kind, ap in aps.items() if ap is not None}
