base: fasterrcnn_mobilenet_v4_fpn_nano
family: mask
mask_convs: [48, 48, 48, 48]
mask_hidden: 48
mask_sampling_ratio: 1
