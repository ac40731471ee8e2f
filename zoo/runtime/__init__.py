"""Reading pictures, running exported files, and their results. Needs no torch."""
