tag: COCO_V1
url: https://download.pytorch.org/models/fasterrcnn_resnet50_fpn_v2_coco-dd69338a.pth
sha256: dd69338a
licence: torchvision's (BSD-3-Clause); trained on COCO 2017, whose terms may also apply
labels: coco
bn_eps: 1.0e-05
about: torchvision's official checkpoint, for COCO's 80 classes.
figures: torchvision's own AP on COCO val2017
models:
  fasterrcnn_resnet50_fpn_v2: {bbox: 0.467}
