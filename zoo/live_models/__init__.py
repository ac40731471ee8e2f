"""Inspect the models that users pass as objects: their settings, their tensors and any edits."""
