tag: COCO_V1
url: https://download.pytorch.org/models/keypointrcnn_resnet50_fpn_coco-fc266e95.pth
sha256: fc266e95
licence: torchvision's (BSD-3-Clause); trained on COCO 2017, whose terms may also apply
labels: person
bn_eps: 0.0
about: torchvision's official checkpoint, for people and their 17 keypoints.
figures: torchvision's own AP on COCO val2017
models:
  keypointrcnn_resnet50_fpn: {bbox: 0.546, keypoints: 0.65}
