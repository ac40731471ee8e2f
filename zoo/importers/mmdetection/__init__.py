"""The configurations and state dicts of mmdetection 2 and 3."""
