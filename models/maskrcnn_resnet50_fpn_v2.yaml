base: fasterrcnn_resnet50_fpn_v2
family: mask
