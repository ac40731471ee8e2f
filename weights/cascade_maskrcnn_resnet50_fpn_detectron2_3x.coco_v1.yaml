tag: COCO_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/Misc/cascade_mask_rcnn_R_50_FPN_3x/144998488/model_final_480dd8.pkl
md5: "480dd8"
licence: CC BY-SA 3.0, so a converted or fine-tuned copy that you share needs credit to detectron2 and the same licence
is_permissive: false
labels: coco80
config: Misc/cascade_mask_rcnn_R_50_FPN_3x.yaml
about: detectron2's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: detectron2's own AP on COCO val2017
models:
  cascade_maskrcnn_resnet50_fpn_detectron2_3x: {bbox: 0.443, segm: 0.385}
