tag: COCO_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/ViTDet/COCO/cascade_mask_rcnn_vitdet_l/f328021305/model_final_1a9f28.pkl
md5: "1a9f28"
licence: Not stated for these files. detectron2's model zoo is under CC BY-SA 3.0, and MAE, from which they were trained, under CC BY-NC 4.0, which rules out commercial use
is_permissive: false
labels: coco80
config: projects/ViTDet/configs/COCO/cascade_mask_rcnn_vitdet_l_100ep.py
about: detectron2's official checkpoint, for COCO's 80 classes. Its download is untested.
figures: detectron2's own AP on COCO val2017
models:
  cascade_maskrcnn_vitdet_large_detectron2_100ep: {bbox: 0.576, segm: 0.5}
