tag: COCO_V1
url: https://download.pytorch.org/models/maskrcnn_resnet50_fpn_coco-bf2d0c1e.pth
sha256: bf2d0c1e
licence: torchvision's (BSD-3-Clause); trained on COCO 2017, whose terms may also apply
labels: coco
bn_eps: 0.0
about: torchvision's official checkpoint, for COCO's 80 classes.
figures: torchvision's own AP on COCO val2017
models:
  maskrcnn_resnet50_fpn: {bbox: 0.379, segm: 0.346}
