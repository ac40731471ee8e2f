"""What models and weights exist, and where their files are. Needs no torch."""
