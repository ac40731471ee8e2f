heads: [mask, keypoint]
backbone: narrow_resnet
fpn_channels: 16
box_fcs: [64, 64]
mask_convs: [16, 16]
mask_hidden: 16
keypoint_convs: [16, 16]
num_classes: 2
min_size: 224
max_size: 320
rpn_pre_nms_top_n_test: 500
rpn_post_nms_top_n_test: 300
backbone_norm: frozen
trainable_backbone_layers: 6
