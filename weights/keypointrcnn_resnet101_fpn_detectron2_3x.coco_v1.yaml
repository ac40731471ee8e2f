tag: COCO_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/COCO-Keypoints/keypoint_rcnn_R_101_FPN_3x/138363331/model_final_997cc7.pkl
md5: "997cc7"
licence: CC BY-SA 3.0, so a converted or fine-tuned copy that you share needs credit to detectron2 and the same licence
is_permissive: false
labels: person
config: COCO-Keypoints/keypoint_rcnn_R_101_FPN_3x.yaml
about: detectron2's official checkpoint, for people and their 17 keypoints. Its download is untested.
figures: detectron2's own AP on COCO val2017
models:
  keypointrcnn_resnet101_fpn_detectron2_3x: {bbox: 0.564, keypoints: 0.661}
