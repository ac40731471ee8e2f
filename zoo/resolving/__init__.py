"""Turn a MODEL argument into settings, labels and tensors, without torch."""
