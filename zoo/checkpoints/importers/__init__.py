"""Other projects' models and files, as our settings and tensors."""
