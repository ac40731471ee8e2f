tag: COCO_V1
source: mmdetection
url: https://download.openmmlab.com/mmdetection/v2.0/faster_rcnn/faster_rcnn_r50_fpn_1x_coco/faster_rcnn_r50_fpn_1x_coco_20200130-047c8118.pth
sha256: "047c8118"
licence: mmdetection's (Apache-2.0), which states none of its own for the weights; trained on COCO 2017
labels: coco80
config: faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py
about: mmdetection's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: mmdetection's own AP on COCO val2017
models:
  fasterrcnn_resnet50_fpn_mmdetection_1x: {bbox: 0.374}
