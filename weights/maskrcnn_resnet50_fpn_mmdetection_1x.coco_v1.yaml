tag: COCO_V1
source: mmdetection
url: https://download.openmmlab.com/mmdetection/v2.0/mask_rcnn/mask_rcnn_r50_fpn_1x_coco/mask_rcnn_r50_fpn_1x_coco_20200205-d4b0c5d6.pth
sha256: "d4b0c5d6"
licence: mmdetection's (Apache-2.0), which states none of its own for the weights; trained on COCO 2017
labels: coco80
config: mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py
about: mmdetection's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: mmdetection's own AP on COCO val2017
models:
  maskrcnn_resnet50_fpn_mmdetection_1x: {bbox: 0.382, segm: 0.347}
