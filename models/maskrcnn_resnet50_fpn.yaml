base: fasterrcnn_resnet50_fpn
family: mask
