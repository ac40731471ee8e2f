base: fasterrcnn_mobilenet_v4_fpn_nano
family: keypoint
keypoint_convs: [80, 80, 80, 80, 80, 80]
keypoint_sampling_ratio: 1
