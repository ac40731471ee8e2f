# The recipe of the bundled weights: about 2,400 steps of six mosaics, with every layer trained.
epochs: 5
batch_size: 6
lr: 3.54e-4
trunk_lr: 3  # its weights are several times as large as the heads'
head_regions: 24
crop: 448
mosaic: 0.6
zoom: 1.9
stretch: 1.07
rotate: 30
quarter_turns: false
colour: 0.3
cover: 0.5
plain_share: 0.15
settings:
  min_size: 480
  backbone_norm: batch
  trainable_backbone_layers: 6
  rpn_pre_nms_top_n_train: 400
  rpn_post_nms_top_n_train: 400
  box_batch_size_per_image: 176
  box_positive_fraction: 0.27
