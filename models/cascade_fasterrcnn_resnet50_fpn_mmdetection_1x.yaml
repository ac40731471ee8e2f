base: fasterrcnn_resnet50_fpn_mmdetection_1x
cascade_iou_thresh: [0.6, 0.7]
cascade_average: logits
class_agnostic_boxes: true
cascade_reg_weights:
  - [20, 20, 10, 10]
  - [30.3030303030303, 30.3030303030303, 14.925373134328357, 14.925373134328357]  # 1 / 0.033 and 1 / 0.067
