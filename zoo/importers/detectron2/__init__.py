"""detectron2's configurations and state dicts."""
