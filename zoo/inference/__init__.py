"""Running any variant of a model on images, and the results."""
