tag: COCO_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/COCO-InstanceSegmentation/mask_rcnn_R_50_DC5_3x/137849551/model_final_84107b.pkl
md5: "84107b"
licence: CC BY-SA 3.0, so a converted or fine-tuned copy that you share needs credit to detectron2 and the same licence
is_permissive: false
labels: coco80
config: COCO-InstanceSegmentation/mask_rcnn_R_50_DC5_3x.yaml
about: detectron2's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: detectron2's own AP on COCO val2017
models:
  maskrcnn_resnet50_dc5_detectron2_3x: {bbox: 0.4, segm: 0.359}
