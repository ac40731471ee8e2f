base: fasterrcnn_resnet101_fpn_detectron2_3x
family: mask
