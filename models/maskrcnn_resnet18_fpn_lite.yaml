base: fasterrcnn_resnet18_fpn_lite
family: mask
mask_convs: [96, 96, 96, 96]
mask_hidden: 96
