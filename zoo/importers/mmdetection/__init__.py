"""Read the configurations and tensors of mmdetection, and of mmrotate, which builds on it."""
