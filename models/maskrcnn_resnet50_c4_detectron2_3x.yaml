# The first Mask R-CNN: one map, and the ResNet's last stage runs on each region (He et al., 2017).
base: maskrcnn_resnet50_dc5_detectron2_3x
dilated_last_stage: false
returned_layers: [3]
shared_head: true
box_pool_size: 14
box_fcs: []
mask_convs: []
