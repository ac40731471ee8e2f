"""From a MODEL argument to settings and tensors, from those to a model, and from a model to a checkpoint."""
