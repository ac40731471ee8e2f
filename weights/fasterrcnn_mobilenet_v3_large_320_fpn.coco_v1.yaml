tag: COCO_V1
url: https://download.pytorch.org/models/fasterrcnn_mobilenet_v3_large_320_fpn-907ea3f9.pth
sha256: 907ea3f9
licence: torchvision's (BSD-3-Clause); trained on COCO 2017, whose terms may also apply
labels: coco
bn_eps: 1.0e-05
about: torchvision's official checkpoint, for COCO's 80 classes.
figures: torchvision's own AP on COCO val2017
models:
  fasterrcnn_mobilenet_v3_large_320_fpn: {bbox: 0.228}
