base: cascade_fasterrcnn_resnet50_fpn_mmdetection_1x
family: mask
mask_branches: 3
