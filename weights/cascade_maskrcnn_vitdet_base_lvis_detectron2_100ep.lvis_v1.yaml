tag: LVIS_V1
source: detectron2
url: https://dl.fbaipublicfiles.com/detectron2/ViTDet/LVIS/cascade_mask_rcnn_vitdet_b/329226874/model_final_df306f.pkl
md5: "df306f"
licence: Not stated for these files. detectron2's model zoo is under CC BY-SA 3.0, and MAE, from which they were trained, under CC BY-NC 4.0, which rules out commercial use
is_permissive: false
labels: lvis
config: projects/ViTDet/configs/LVIS/cascade_mask_rcnn_vitdet_b_100ep.py
about: detectron2's official checkpoint, for LVIS's 1,203 classes. Its download is untested.
figures: detectron2's own AP on LVIS v1 val
models:
  cascade_maskrcnn_vitdet_base_lvis_detectron2_100ep: {bbox: 0.43, segm: 0.389}
