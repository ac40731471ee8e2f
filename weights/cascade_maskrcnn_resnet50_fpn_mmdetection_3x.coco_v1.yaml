tag: COCO_V1
source: mmdetection
url: https://download.openmmlab.com/mmdetection/v2.0/cascade_rcnn/cascade_mask_rcnn_r50_fpn_mstrain_3x_coco/cascade_mask_rcnn_r50_fpn_mstrain_3x_coco_20210628_164719-5bdc3824.pth
sha256: "5bdc3824"
licence: mmdetection's (Apache-2.0), which states none of its own for the weights; trained on COCO 2017
labels: coco80
config: cascade_rcnn/cascade-mask-rcnn_r50_fpn_ms-3x_coco.py
about: mmdetection's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: mmdetection's own AP on COCO val2017
models:
  cascade_maskrcnn_resnet50_fpn_mmdetection_3x: {bbox: 0.443, segm: 0.385}
