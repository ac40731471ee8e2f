"""The model catalogue, and what defines a model: settings, labels, weights manifests and presets. Needs no torch."""
