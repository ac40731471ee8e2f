base: fasterrcnn_resnet18_fpn_lite
family: keypoint
keypoint_convs: [128, 128, 128, 128, 128, 128]
