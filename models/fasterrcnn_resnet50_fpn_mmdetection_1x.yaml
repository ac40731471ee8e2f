# mmdetection's conventions.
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
image_std: [0.229, 0.22399999999999998, 0.225]
limit_shrinking: true
