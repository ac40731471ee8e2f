# A start for fine-tuning. With the bundled weights, which know no angles, its boxes are upright.
base: fasterrcnn_mobilenet_v4_fpn_nano
family: oriented
cascade_iou_thresh: [0.6]  # a second box stage, which sees each object along the angle that the first one found
cascade_average: none  # only that stage's score says how well the final box fits
