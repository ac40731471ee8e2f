"""Translate the configurations and tensors of detectron2 and mmdetection into ours."""
