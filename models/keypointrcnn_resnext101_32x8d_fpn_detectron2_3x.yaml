base: fasterrcnn_resnext101_32x8d_fpn_detectron2_3x
family: keypoint
num_classes: 2
