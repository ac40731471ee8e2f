"""Turning a model into a validated file."""
