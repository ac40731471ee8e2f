tag: COCO_V1
source: mmdetection
url: https://download.openmmlab.com/mmdetection/v2.0/mask_rcnn/mask_rcnn_r50_fpn_mstrain-poly_3x_coco/mask_rcnn_r50_fpn_mstrain-poly_3x_coco_20210524_201154-21b550bb.pth
sha256: "21b550bb"
licence: mmdetection's (Apache-2.0), which states none of its own for the weights; trained on COCO 2017
labels: coco80
config: mask_rcnn/mask-rcnn_r50_fpn_ms-poly-3x_coco.py
about: mmdetection's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: mmdetection's own AP on COCO val2017
models:
  maskrcnn_resnet50_fpn_mmdetection_3x: {bbox: 0.409, segm: 0.371}
