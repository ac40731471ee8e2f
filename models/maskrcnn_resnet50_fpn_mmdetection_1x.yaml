base: fasterrcnn_resnet50_fpn_mmdetection_1x
family: mask
