base: orientedrcnn_resnet50_fpn_mmrotate_1x
proposal_angles: none
clip_centres: false
rpn_nms_thresh: 0.7
roi_sampling_ratio: 0
bbox_angle_weight: 1.5915494309189535  # 1 / (0.1 × 2π)
