base: fasterrcnn_resnet50_fpn_detectron2_1x
family: mask
cascade_iou_thresh: [0.6, 0.7]
class_agnostic_boxes: true
