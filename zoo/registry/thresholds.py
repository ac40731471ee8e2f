"""Resetting a training run's score threshold when a model is saved with settings that it was not measured with."""

import warnings
from dataclasses import replace

from .catalogue import manifests
from .metadata import Metadata
from .run_summary import SETTINGS_WITHOUT_EFFECT

# Raising one of these only lets through what it had cut off.
BOUNDS = ("rpn_pre_nms_top_n_test", "rpn_post_nms_top_n_test", "box_detections_per_img")


def changes_since_run(metadata: Metadata) -> list[str]:
    """Describe each changed setting that invalidates the training run's measurements, with its new and old value."""
    stock_thresholds = {Metadata.recommended_threshold, *(manifest.recommended_threshold for manifest in manifests())}
    if not metadata.trained_on and metadata.recommended_threshold in stock_thresholds:
        return []
    changes = []
    for key, value in metadata.spec.inference_settings(metadata.spec.heads).items():
        original = metadata.original_settings.get(key, value)
        is_wider_bound = key in BOUNDS and value > original
        is_below_threshold = key == "box_score_thresh" and value <= metadata.recommended_threshold
        is_harmless = key in SETTINGS_WITHOUT_EFFECT or is_wider_bound or is_below_threshold
        if value != original and not is_harmless:
            changes.append(f"{key} = {_unwrap_single(value)} in place of {_unwrap_single(original)}")
    return changes


def with_threshold(metadata: Metadata, threshold: float) -> Metadata:
    """Return the metadata with a threshold that is valid for its current settings."""
    return replace(metadata, recommended_threshold=threshold, original_settings={})


def stale_threshold_warning(metadata: Metadata) -> str:
    """Return the warning that changed settings invalidate the run's measurements, with how to measure them again."""
    return (
        f"The model has other settings than its run: {', '.join(changes_since_run(metadata))}. The run's AP and its "
        f"threshold of {metadata.recommended_threshold} do not hold for them, so the file has the default threshold of "
        f"{Metadata.recommended_threshold}. `rcnn-zoo export` with --data, or data= in Python, measures both."
    )


def metadata_to_store(metadata: Metadata) -> Metadata:
    """Return the metadata to write to a file. If the run's threshold no longer holds, warn and use the default."""
    if not changes_since_run(metadata):
        return metadata
    warnings.warn(stale_threshold_warning(metadata), stacklevel=2)
    return with_threshold(metadata, Metadata.recommended_threshold)


def _unwrap_single(value: object) -> object:
    return value[0] if isinstance(value, tuple) and len(value) == 1 else value
