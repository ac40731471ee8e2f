# Small enough to bundle, and to fine-tune on a laptop.
family: faster
backbone: resnet18
fpn_channels: 96
box_fcs: [512, 512]
num_classes: 2
min_size: 480
max_size: 800
rpn_pre_nms_top_n_test: 500
rpn_post_nms_top_n_test: 300
