tag: COCO_V1
url: https://download.pytorch.org/models/maskrcnn_resnet50_fpn_v2_coco-73cbd019.pth
sha256: 73cbd019
licence: torchvision's (BSD-3-Clause); trained on COCO 2017, whose terms may also apply
labels: coco
bn_eps: 1.0e-05
about: torchvision's official checkpoint, for COCO's 80 classes.
figures: torchvision's own AP on COCO val2017
models:
  maskrcnn_resnet50_fpn_v2: {bbox: 0.474, segm: 0.418}
