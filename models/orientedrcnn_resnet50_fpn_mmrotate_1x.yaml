# mmrotate's conventions.
base: fasterrcnn_resnet50_fpn_mmdetection_1x
family: oriented
num_classes: 16
min_size: 1024
max_size: 1024
proposal_angles: le90
clip_centres: true
rpn_pre_nms_top_n_test: 2000
rpn_post_nms_top_n_test: 2000
rpn_nms_thresh: 0.8
roi_sampling_ratio: 2
class_agnostic_boxes: true
box_nms_thresh: 0.1
box_detections_per_img: 2000
