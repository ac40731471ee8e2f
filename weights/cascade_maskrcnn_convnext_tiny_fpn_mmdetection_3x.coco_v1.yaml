tag: COCO_V1
source: mmdetection
url: https://download.openmmlab.com/mmdetection/v2.0/convnext/cascade_mask_rcnn_convnext-t_p4_w7_fpn_giou_4conv1f_fp16_ms-crop_3x_coco/cascade_mask_rcnn_convnext-t_p4_w7_fpn_giou_4conv1f_fp16_ms-crop_3x_coco_20220509_204200-8f07c40b.pth
sha256: "8f07c40b"
licence: mmdetection's (Apache-2.0), which states none of its own for the weights; trained on COCO 2017
labels: coco80
config: convnext/cascade-mask-rcnn_convnext-t-p4-w7_fpn_4conv1fc-giou_amp-ms-crop-3x_coco.py
about: mmdetection's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: mmdetection's own AP on COCO val2017
models:
  cascade_maskrcnn_convnext_tiny_fpn_mmdetection_3x: {bbox: 0.503, segm: 0.436}
