tag: COCO_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/new_baselines/mask_rcnn_R_50_FPN_400ep_LSJ/42019571/model_final_14d201.pkl
md5: "14d201"
licence: CC BY-SA 3.0, so a converted or fine-tuned copy that you share needs credit to detectron2 and the same licence
is_permissive: false
labels: coco80
config: new_baselines/mask_rcnn_R_50_FPN_400ep_LSJ.py
about: detectron2's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: detectron2's own AP on COCO val2017
models:
  maskrcnn_resnet50_fpn_lsj_detectron2_400ep: {bbox: 0.474, segm: 0.425}
