"""Trading accuracy for speed on purpose: `rcnn-zoo tune`."""
