"""Export a model through a format's backend, and keep the file only if it passes validation."""
