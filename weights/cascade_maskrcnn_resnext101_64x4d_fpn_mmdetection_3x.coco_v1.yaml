tag: COCO_V1
source: mmdetection
url: https://download.openmmlab.com/mmdetection/v2.0/cascade_rcnn/cascade_mask_rcnn_x101_64x4d_fpn_mstrain_3x_coco/cascade_mask_rcnn_x101_64x4d_fpn_mstrain_3x_coco_20210719_210311-d3e64ba0.pth
sha256: "d3e64ba0"
licence: mmdetection's (Apache-2.0), which states none of its own for the weights; trained on COCO 2017
labels: coco80
config: cascade_rcnn/cascade-mask-rcnn_x101-64x4d_fpn_ms-3x_coco.py
about: mmdetection's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: mmdetection's own AP on COCO val2017
models:
  cascade_maskrcnn_resnext101_64x4d_fpn_mmdetection_3x: {bbox: 0.466, segm: 0.403}
