tag: COCO_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/COCO-Keypoints/keypoint_rcnn_X_101_32x8d_FPN_3x/139686956/model_final_5ad38f.pkl
md5: "5ad38f"
licence: CC BY-SA 3.0, so a converted or fine-tuned copy that you share needs credit to detectron2 and the same licence
is_permissive: false
labels: person
config: COCO-Keypoints/keypoint_rcnn_X_101_32x8d_FPN_3x.yaml
about: detectron2's official checkpoint, for people and their 17 keypoints. Its download is untested.
figures: detectron2's own AP on COCO val2017
models:
  keypointrcnn_resnext101_32x8d_fpn_detectron2_3x: {bbox: 0.573, keypoints: 0.66}
