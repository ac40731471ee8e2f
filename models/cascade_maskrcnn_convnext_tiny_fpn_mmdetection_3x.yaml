base: cascade_maskrcnn_resnet50_fpn_mmdetection_3x
backbone: mmdet/convnext_tiny
class_agnostic_boxes: false
box_convs: [256, 256, 256, 256]
box_fcs: [1024]
box_norm: batch
