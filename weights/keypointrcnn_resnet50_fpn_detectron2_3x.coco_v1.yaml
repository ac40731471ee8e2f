tag: COCO_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/COCO-Keypoints/keypoint_rcnn_R_50_FPN_3x/137849621/model_final_a6e10b.pkl
md5: "a6e10b"
licence: CC BY-SA 3.0, so a converted or fine-tuned copy that you share needs credit to detectron2 and the same licence
is_permissive: false
labels: person
config: COCO-Keypoints/keypoint_rcnn_R_50_FPN_3x.yaml
about: detectron2's official checkpoint, for people and their 17 keypoints. Its download is untested.
figures: detectron2's own AP on COCO val2017
models:
  keypointrcnn_resnet50_fpn_detectron2_3x: {bbox: 0.554, keypoints: 0.655}
