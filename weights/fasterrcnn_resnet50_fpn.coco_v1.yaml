tag: COCO_V1
url: https://download.pytorch.org/models/fasterrcnn_resnet50_fpn_coco-258fb6c6.pth
sha256: 258fb6c6
licence: torchvision's (BSD-3-Clause); trained on COCO 2017, whose terms may also apply
labels: coco
bn_eps: 0.0
about: torchvision's official checkpoint, for COCO's 80 classes.
figures: torchvision's own AP on COCO val2017
models:
  fasterrcnn_resnet50_fpn: {bbox: 0.37}
