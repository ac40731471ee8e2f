"""Reading model files without torch, and without running anything that they hold."""
