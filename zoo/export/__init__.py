"""Capturing a model for a format's backend, and keeping the file once it is validated."""
