tag: COCO_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/COCO-Detection/faster_rcnn_X_101_32x8d_FPN_3x/139173657/model_final_68b088.pkl
md5: "68b088"
licence: CC BY-SA 3.0, so a converted or fine-tuned copy that you share needs credit to detectron2 and the same licence
is_permissive: false
labels: coco80
config: COCO-Detection/faster_rcnn_X_101_32x8d_FPN_3x.yaml
about: detectron2's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: detectron2's own AP on COCO val2017
models:
  fasterrcnn_resnext101_32x8d_fpn_detectron2_3x: {bbox: 0.43}
