family: faster
backbone: mobilenet_v3_large
anchor_sizes:
  - [32, 64, 128, 256, 512]
  - [32, 64, 128, 256, 512]
  - [32, 64, 128, 256, 512]
rpn_score_thresh: 0.05
