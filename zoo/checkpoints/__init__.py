"""Read and write files of weights without torch, and without running anything that they hold."""
