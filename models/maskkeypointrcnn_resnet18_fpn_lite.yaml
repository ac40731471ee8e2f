base: maskrcnn_resnet18_fpn_lite
heads: [mask, keypoint]
keypoint_convs: [128, 128, 128, 128, 128, 128]
