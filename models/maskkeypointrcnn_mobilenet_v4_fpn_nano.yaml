base: maskrcnn_mobilenet_v4_fpn_nano
heads: [mask, keypoint]
keypoint_convs: [80, 80, 80, 80, 80, 80]
keypoint_sampling_ratio: 1
