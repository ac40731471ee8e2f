# detectron2's conventions. Its weights take pixels from 0 to 255, less their mean.
family: faster
backbone: resnet50
num_classes: 81
image_mean: [0.485, 0.456, 0.406]
resize_rounding: nearest
round_anchors: false
anchor_strides: [4, 8, 16, 32, 64]
roi_aligned: true
roi_sampling_ratio: 0
mask_aligned: true
image_std: [0.00392156862745098, 0.00392156862745098, 0.00392156862745098]
channel_order: bgr
resize_antialias: true
stride_in_1x1: true
