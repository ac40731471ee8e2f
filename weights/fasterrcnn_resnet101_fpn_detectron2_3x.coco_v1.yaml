tag: COCO_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/COCO-Detection/faster_rcnn_R_101_FPN_3x/137851257/model_final_f6e8b1.pkl
md5: "f6e8b1"
licence: CC BY-SA 3.0, so a converted or fine-tuned copy that you share needs credit to detectron2 and the same licence
is_permissive: false
labels: coco80
config: COCO-Detection/faster_rcnn_R_101_FPN_3x.yaml
about: detectron2's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: detectron2's own AP on COCO val2017
models:
  fasterrcnn_resnet101_fpn_detectron2_3x: {bbox: 0.42}
