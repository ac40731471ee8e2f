base: fasterrcnn_resnet50_fpn_detectron2_1x
family: mask
