tag: COCO_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/Misc/mask_rcnn_R_50_FPN_3x_dconv_c3-c5/144998336/model_final_821d0b.pkl
md5: "821d0b"
licence: CC BY-SA 3.0, so a converted or fine-tuned copy that you share needs credit to detectron2 and the same licence
is_permissive: false
labels: coco80
config: Misc/mask_rcnn_R_50_FPN_3x_dconv_c3-c5.yaml
about: detectron2's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: detectron2's own AP on COCO val2017
models:
  maskrcnn_resnet50_fpn_deformable_detectron2_3x: {bbox: 0.427, segm: 0.385}
