tag: COCO_LEGACY
url: https://download.pytorch.org/models/keypointrcnn_resnet50_fpn_coco-9f466800.pth
sha256: 9f466800
licence: torchvision's (BSD-3-Clause); trained on COCO 2017, whose terms may also apply
labels: person
bn_eps: 1.0e-05
about: torchvision's official checkpoint, for people and their 17 keypoints.
figures: torchvision's own AP on COCO val2017
default: false
models:
  keypointrcnn_resnet50_fpn: {bbox: 0.506, keypoints: 0.611}
