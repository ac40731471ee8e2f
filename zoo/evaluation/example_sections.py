"""The page's sections of pictures: examples of each mistake, and the worst images."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

import numpy as np

from ..text import plural
from . import mistakes, pictures
from .findings import Findings, Mistake
from .markup import Html, joined, key_to, section, tag
from .masks_and_poses import POOR_MASK, POOR_POSE
from .pictures import GOOD, LABEL, LOW, POOR_FIT, WHITE, WRONG

EXAMPLES = 6
WORST_IMAGES = 6
MEANINGS = {
    mistakes.MISS: "Objects that no threshold would find, and that have no poor box or wrong class.",
    mistakes.LOW_SCORE: "Objects that were found, but with a score below the threshold.",
    mistakes.FALSE_ALARM: "Detections where nothing is labelled. Check whether labels are missing there.",
    mistakes.WRONG_CLASS: "A good box with another class's name.",
    mistakes.POOR_BOX: "The right class, at an IoU from 0.1 to 0.5.",
    mistakes.WRONG_CLASS_AND_BOX: "Another class's name, at an IoU from 0.1 to 0.5.",
    mistakes.DUPLICATE: "A second detection of an object that was already found.",
    POOR_MASK: "A right box whose mask has an IoU under 0.5.",
    POOR_POSE: "A right box whose keypoints have an OKS under 0.5.",
}
BOX_KEY = {LABEL: "label", WRONG: "detection"}
KEYS = {
    mistakes.MISS: {LABEL: "label"},
    mistakes.LOW_SCORE: {LABEL: "label", LOW: "detection"},
    mistakes.FALSE_ALARM: {WRONG: "detection"},
    mistakes.DUPLICATE: {LABEL: "label", GOOD: "first detection", WRONG: "duplicate"},
    POOR_MASK: {f"{LABEL} area": "label only", f"{WRONG} area": "detection only", f"{GOOD} area": "both"},
    POOR_POSE: {f"{LABEL} bones": "label", WRONG: "detection", WHITE: "from a wrong keypoint to its label"},
}
IMAGE_KEY = {GOOD: "right", WRONG: "wrong detection", LABEL: "miss", LOW: "low score"}


def anchor(kind: str) -> str:
    return kind.replace(" ", "-")


def examples_section(findings: Findings) -> Html:
    parts = []
    for kind in findings.gains:
        if all_of_kind := findings.mistakes[kind]:
            key = key_to(KEYS.get(kind, BOX_KEY))
            figures = (
                _enlargeable(pictures.close_up(mistake, findings), _caption(mistake, findings), key)
                for mistake in pick_examples(all_of_kind, list(findings.classes))
            )
            heading = tag("h3", f"{kind.capitalize()}: {len(all_of_kind):,}")
            gallery = tag("div", *figures, class_="examples")
            parts.append(tag("div", heading, tag("p", MEANINGS[kind], " ", key), gallery, id=anchor(kind)))
    if not parts:
        return Html()
    introduction = "The costliest kind comes first, and within it the weakest class. Click a picture to enlarge it."
    return section("examples", "Examples", tag("p", introduction), *parts)


def pick_examples(candidates: list[Mistake], weakest_first: list[int]) -> list[Mistake]:
    """Choose mistakes of one kind from the classes in turn, and from as many images as possible.

    Within a class, misses of a typical size are preferred, and otherwise those that come first.
    """
    if candidates[0].kind == mistakes.MISS:
        candidates = _typical_first(candidates)
    rank = {label: place for place, label in enumerate(weakest_first)}
    candidates = _in_turns(candidates, lambda mistake: (mistake.label, mistake.record))
    candidates.sort(key=lambda mistake: rank[mistake.label])
    chosen = _in_turns(candidates, lambda mistake: mistake.label)[:EXAMPLES]
    return sorted(chosen, key=lambda mistake: rank[mistake.label])


def _in_turns(candidates: list[Mistake], group_of: Callable[[Mistake], Hashable]) -> list[Mistake]:
    """Reorder mistakes so that a group's second comes only after every group's first."""
    seen: Counter[Hashable] = Counter()
    turns = []
    for group in map(group_of, candidates):
        turns.append(seen[group])
        seen[group] += 1
    return [candidates[index] for index in np.argsort(turns, kind="stable")]


def _typical_first(misses: list[Mistake]) -> list[Mistake]:
    """Order missed objects by how near their area is to the median of their class's misses."""
    boxes = np.array([miss.target.box for miss in misses if miss.target])
    log_areas = np.log(boxes[:, 2:] - boxes[:, :2]).sum(1)
    labels = np.array([miss.label for miss in misses])
    for label in np.unique(labels):
        log_areas[labels == label] -= np.median(log_areas[labels == label])
    return [misses[index] for index in np.argsort(abs(log_areas), kind="stable")]


def _caption(mistake: Mistake, findings: Findings) -> Html:
    kind, record, label, detection, target = mistake
    facts = [pictures.named(detection, findings) if detection else findings.names[label]]
    if target and kind == mistakes.MISS:
        width, height = target.size(findings.detections.box_kind)
        facts.append(f"{width:.0f}×{height:.0f}\N{NO-BREAK SPACE}px")
    elif target and kind == POOR_MASK:
        facts.append(_figure("mask IoU", findings.masks[target].similarity))
    elif target and kind == POOR_POSE:
        fit = findings.poses[target]
        facts.append(_figure("OKS", fit.similarity))
        facts.append(f"{fit.is_wrong.sum()} of {plural(int(fit.is_labelled.sum()), 'keypoint')} wrong")
        if fit.is_swapped.any():
            facts.append(f"{fit.is_swapped.sum()} of them swapped")
    elif target and detection:
        if target.label != detection["category_id"]:
            facts.append(f"labelled {findings.names[target.label]}")
        (overlap,) = mistakes.overlaps([detection], record, findings.detections.box_kind)
        facts.append(_figure("IoU", float(overlap[target.row])))
    return joined(", ".join(facts), tag("small", findings.image_names[record]))


def _figure(name: str, value: float) -> str:
    """Round down, so that a poor fit never reads 0.50."""
    return f"{name}\N{NO-BREAK SPACE}{int(value * 100 + 1e-6) / 100:.2f}"


def worst_images_section(findings: Findings) -> Html:
    by_image = defaultdict(list)
    for kind in findings.gains:
        for mistake in findings.mistakes[kind]:
            by_image[mistake.record].append(mistake)
    if not by_image:
        return Html()
    has_fits = POOR_MASK in findings.gains or POOR_POSE in findings.gains
    key = key_to(IMAGE_KEY | ({POOR_FIT: "poor mask or pose"} if has_fits else {}))
    pairs = []
    for record in sorted(by_image, key=lambda record: -len(by_image[record]))[:WORST_IMAGES]:
        counts = Counter(mistake.kind for mistake in by_image[record])
        summary = ", ".join(f"{kind}: {count:,}" for kind, count in counts.most_common())
        judged, undrawn = pictures.judged_image(record, by_image[record], findings)
        left = _enlargeable(pictures.labelled_image(record, findings.detections), "Labels, coloured by class", "")
        right = _enlargeable(judged, f"Detections, with {undrawn:,} more not drawn" if undrawn else "Detections", key)
        heading = tag("p", tag("b", findings.image_names[record]), f" ({summary})")
        pairs.append(tag("div", heading, left, right, class_="pair"))
    introduction = "These have the most mistakes. Point at a box for its class, score and kind. "
    return section("images", "Worst images", tag("p", introduction, key), *pairs)


def _enlargeable(picture: Html, caption: object, key: object) -> Html:
    """Return a figure that fills the window while its hidden checkbox is checked, which needs no script."""
    switch = Html('<input type="checkbox" aria-label="Enlarge">')
    return tag("figure", tag("label", switch, picture, tag("span", caption, class_="caption"), key, class_="zoom"))
