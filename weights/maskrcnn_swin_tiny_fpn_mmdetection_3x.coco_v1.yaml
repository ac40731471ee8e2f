tag: COCO_V1
source: mmdetection
url: https://download.openmmlab.com/mmdetection/v2.0/swin/mask_rcnn_swin-t-p4-w7_fpn_ms-crop-3x_coco/mask_rcnn_swin-t-p4-w7_fpn_ms-crop-3x_coco_20210906_131725-bacf6f7b.pth
sha256: "bacf6f7b"
licence: mmdetection's (Apache-2.0), which states none of its own for the weights; trained on COCO 2017
labels: coco80
config: swin/mask-rcnn_swin-t-p4-w7_fpn_ms-crop-3x_coco.py
about: mmdetection's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: mmdetection's own AP on COCO val2017
models:
  maskrcnn_swin_tiny_fpn_mmdetection_3x: {bbox: 0.46, segm: 0.416}
