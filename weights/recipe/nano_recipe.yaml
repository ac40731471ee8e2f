# The nano model's training on the labels.
time: 72m
batch_size: 8  # for each of two processes
lr: 9.0e-4
trunk_lr: 1
predictor_lr: 1  # the predictors are the lite model's, and know people already
head_regions: 10
val_pictures: 24
crop: 384
mosaic: 0.5
zoom: 1.8
stretch: 1.07
rotate: 25
quarter_turns: false
colour: 0.3
cover: 0.3
plain_share: 0.15
settings:
  min_size: 480
  backbone_norm: batch
  trainable_backbone_layers: 5
  rpn_pre_nms_top_n_train: 300
  rpn_post_nms_top_n_train: 200
  rpn_fg_iou_thresh: 0.6
  box_batch_size_per_image: 128
  box_positive_fraction: 0.3
