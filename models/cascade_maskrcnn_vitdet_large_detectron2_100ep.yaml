base: maskrcnn_vitdet_base_detectron2_100ep
backbone: vitdet_large
cascade_iou_thresh: [0.6, 0.7]
class_agnostic_boxes: true
