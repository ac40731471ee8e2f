"""Our stored files, and the description inside each. Needs no torch."""
