"""Fine-tuning, from a labelled folder to a validated file."""
