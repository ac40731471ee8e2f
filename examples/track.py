"""Follows the objects of a video with an existing tracker: python examples/track.py MODEL VIDEO

It needs the `video` extra, and the packages supervision and trackers.
"""

import sys
from collections import defaultdict

from trackers import ByteTrackTracker

import zoo


def tracks_in(model: str, video: str) -> dict[int, list[float]]:
    """For each object, the times at which it was seen."""
    tracker = ByteTrackTracker()
    times = defaultdict(list)
    for result in zoo.Predictor(model, score_threshold=0.05).stream(video):  # ByteTrack also uses weak detections
        tracked = tracker.update(result.to_supervision(masks=False))
        for identity in tracked.tracker_id[tracked.tracker_id >= 0].tolist():  # -1 is not yet confirmed
            times[identity].append(result.time)
    return times


if __name__ == "__main__":
    for identity, times in tracks_in(*sys.argv[1:]).items():
        print(f"object {identity}: from {times[0]:.2f} s to {times[-1]:.2f} s, in {len(times)} frames")
