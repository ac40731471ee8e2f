# The heavier heads of Li et al., 2021, with ordinary batch norm throughout.
base: fasterrcnn_resnet50_fpn
backbone_norm: batch
head_norm: true
rpn_convs: 2
box_convs: [256, 256, 256, 256]
box_fcs: [1024]
