# A plain ViT under a simple pyramid (Li et al., 2022).
base: maskrcnn_resnet50_fpn_detectron2_3x
backbone: vitdet_base
stride_in_1x1: false
neck: simple
fpn_norm: layer
box_norm: layer
mask_norm: layer
rpn_convs: 2
box_convs: [256, 256, 256, 256]
box_fcs: [1024]
min_size: 1024
max_size: 1024
pad_to_square: true
channel_order: rgb
image_std: [0.229, 0.22399999999999998, 0.225]
