"""Keeping a run's threshold out of the files that are written with other settings than it was measured with."""

import warnings
from dataclasses import replace

from .card import Card
from .catalogue import manifests

# Raising one of these only lets through what it had cut off.
BOUNDS = ("rpn_pre_nms_top_n_test", "rpn_post_nms_top_n_test", "box_detections_per_img")
WITHOUT_EFFECT = ("extra_outputs", "own_modules")


def changes_since_run(card: Card) -> list[str]:
    """List the settings that make a trained model detect otherwise than its run measured, each with both values."""
    unmeasured = {Card.recommended_threshold, *(manifest.recommended_threshold for manifest in manifests())}
    if not card.trained_on and card.recommended_threshold in unmeasured:
        return []
    changes = []
    for key, value in card.spec.inference_settings(card.spec.heads).items():
        original = card.original_settings.get(key, value)
        is_wider_bound = key in BOUNDS and value > original
        is_below_threshold = key == "box_score_thresh" and value <= card.recommended_threshold
        if value != original and not (key in WITHOUT_EFFECT or is_wider_bound or is_below_threshold):
            changes.append(f"{key} = {_shown(value)} in place of {_shown(original)}")
    return changes


def with_threshold(card: Card, threshold: float) -> Card:
    """Return the card with a threshold that belongs to its present settings."""
    return replace(card, recommended_threshold=threshold, original_settings={})


def unmeasured_note(card: Card) -> str:
    """Say that the run's measurements do not hold for a card that has changes, and how to measure them again."""
    return (
        f"The model has other settings than its run: {', '.join(changes_since_run(card))}. The run's AP and its "
        f"threshold of {card.recommended_threshold} do not hold for them, so the file has the default threshold of "
        f"{Card.recommended_threshold}. `rcnn-zoo export` with --data, or data= in Python, measures both."
    )


def card_to_store(card: Card) -> Card:
    """Return the card for a file. If the run's threshold no longer holds, warn and use the default."""
    if not changes_since_run(card):
        return card
    warnings.warn(unmeasured_note(card), stacklevel=2)
    return with_threshold(card, Card.recommended_threshold)


def _shown(value: object) -> object:
    return value[0] if isinstance(value, tuple) and len(value) == 1 else value
