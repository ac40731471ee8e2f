"""What `rcnn-zoo predict` writes, as the results come. Needs no torch."""
