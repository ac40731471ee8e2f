"""What models there are and what defines one: settings, labels, weights manifests and presets. Needs no torch."""
