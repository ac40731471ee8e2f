tag: COCO_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/COCO-InstanceSegmentation/mask_rcnn_R_50_C4_3x/137849525/model_final_4ce675.pkl
md5: "4ce675"
licence: CC BY-SA 3.0, so a converted or fine-tuned copy that you share needs credit to detectron2 and the same licence
is_permissive: false
labels: coco80
config: COCO-InstanceSegmentation/mask_rcnn_R_50_C4_3x.yaml
about: detectron2's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: detectron2's own AP on COCO val2017
models:
  maskrcnn_resnet50_c4_detectron2_3x: {bbox: 0.398, segm: 0.344}
