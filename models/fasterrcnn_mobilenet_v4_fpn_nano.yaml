# Fast enough for video on a CPU. Its pyramid is as wide as the lite model's, so that it could inherit that one's heads.
family: faster
backbone: mobilenet_v4_small
returned_layers: [2, 3, 4]
fpn_channels: 96
anchor_sizes: [[40, 64], [80, 128], [160, 256], [320, 512]]  # the smaller ones stand in for the level of stride 4
box_fcs: [256, 256]
num_classes: 2
min_size: 480
max_size: 800
rpn_pre_nms_top_n_test: 300
rpn_post_nms_top_n_test: 100
