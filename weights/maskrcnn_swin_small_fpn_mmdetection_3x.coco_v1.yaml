tag: COCO_V1
source: mmdetection
url: https://download.openmmlab.com/mmdetection/v2.0/swin/mask_rcnn_swin-s-p4-w7_fpn_fp16_ms-crop-3x_coco/mask_rcnn_swin-s-p4-w7_fpn_fp16_ms-crop-3x_coco_20210903_104808-b92c91f1.pth
sha256: "b92c91f1"
licence: mmdetection's (Apache-2.0), which states none of its own for the weights; trained on COCO 2017
labels: coco80
config: swin/mask-rcnn_swin-s-p4-w7_fpn_amp-ms-crop-3x_coco.py
about: mmdetection's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: mmdetection's own AP on COCO val2017
models:
  maskrcnn_swin_small_fpn_mmdetection_3x: {bbox: 0.482, segm: 0.432}
