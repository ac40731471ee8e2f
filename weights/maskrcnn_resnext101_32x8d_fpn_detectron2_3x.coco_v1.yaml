tag: COCO_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/COCO-InstanceSegmentation/mask_rcnn_X_101_32x8d_FPN_3x/139653917/model_final_2d9806.pkl
md5: "2d9806"
licence: CC BY-SA 3.0, so a converted or fine-tuned copy that you share needs credit to detectron2 and the same licence
is_permissive: false
labels: coco80
config: COCO-InstanceSegmentation/mask_rcnn_X_101_32x8d_FPN_3x.yaml
about: detectron2's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: detectron2's own AP on COCO val2017
models:
  maskrcnn_resnext101_32x8d_fpn_detectron2_3x: {bbox: 0.443, segm: 0.395}
