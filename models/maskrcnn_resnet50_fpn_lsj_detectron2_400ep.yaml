# The new baselines, trained from scratch with large-scale jitter (Ghiasi et al., 2021).
base: fasterrcnn_resnet50_fpn_detectron2_1x
family: mask
backbone_norm: batch
fpn_norm: batch
box_norm: batch
mask_norm: batch
rpn_convs: 2
box_convs: [256, 256, 256, 256]
box_fcs: [1024]
