"""Read and write checkpoint files without torch, and without running any code that they contain."""
