tag: LVIS_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/ViTDet/LVIS/mask_rcnn_vitdet_b/329225748/model_final_5251c5.pkl
md5: "5251c5"
licence: Not stated for these files. detectron2's model zoo is under CC BY-SA 3.0, and MAE, from which they were trained, under CC BY-NC 4.0, which rules out commercial use
is_permissive: false
labels: lvis
config: projects/ViTDet/configs/LVIS/mask_rcnn_vitdet_b_100ep.py
about: detectron2's official checkpoint, for LVIS's 1,203 classes. Its download is untested.
figures: detectron2's own AP on LVIS v1 val
models:
  maskrcnn_vitdet_base_lvis_detectron2_100ep: {bbox: 0.402, segm: 0.382}
