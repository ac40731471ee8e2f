tag: COCO_V1
source: mmdetection
url: https://download.openmmlab.com/mmdetection/v2.0/mask_rcnn/mask_rcnn_r101_fpn_mstrain-poly_3x_coco/mask_rcnn_r101_fpn_mstrain-poly_3x_coco_20210524_200244-5675c317.pth
sha256: "5675c317"
licence: mmdetection's (Apache-2.0), which states none of its own for the weights; trained on COCO 2017
labels: coco80
config: mask_rcnn/mask-rcnn_r101_fpn_ms-poly-3x_coco.py
about: mmdetection's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: mmdetection's own AP on COCO val2017
models:
  maskrcnn_resnet101_fpn_mmdetection_3x: {bbox: 0.427, segm: 0.385}
