base: cascade_maskrcnn_vitdet_base_detectron2_100ep
num_classes: 1204
box_scoring: sigmoid
box_score_thresh: 0.02
box_detections_per_img: 300
