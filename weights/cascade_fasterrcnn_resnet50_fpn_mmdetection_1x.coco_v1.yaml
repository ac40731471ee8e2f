tag: COCO_V1
source: mmdetection
url: https://download.openmmlab.com/mmdetection/v2.0/cascade_rcnn/cascade_rcnn_r50_fpn_1x_coco/cascade_rcnn_r50_fpn_1x_coco_20200316-3dc56deb.pth
sha256: "3dc56deb"
licence: mmdetection's (Apache-2.0), which states none of its own for the weights; trained on COCO 2017
labels: coco80
config: cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py
about: mmdetection's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: mmdetection's own AP on COCO val2017
models:
  cascade_fasterrcnn_resnet50_fpn_mmdetection_1x: {bbox: 0.403}
