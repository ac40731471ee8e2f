"""Images and video in, and drawings out. Needs no torch."""
