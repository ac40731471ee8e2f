tag: PERSON_NANO_V1
source: bundled
file: mobilenet_v4_fpn_nano.safetensors
sha256: dac213e0abac8abd5d59ce225dcb6fb8f28fb8d3b233589a2b4c48ea0c12e540
licence: Apache-2.0; trained on COCO 2017, whose labels are the COCO Consortium's (CC BY 4.0)
labels: person
bn_eps: 1.0e-05
recommended_threshold: 0.45
about: Finds people only. Trained on 2,832 images with the lite model as its teacher, for video and as a start for fine-tuning.
figures: person AP on 200 held-out images of COCO val2017
models:
  fasterrcnn_mobilenet_v4_fpn_nano: {bbox: 0.294}
  orientedrcnn_mobilenet_v4_fpn_nano: {bbox: 0.298}
  maskrcnn_mobilenet_v4_fpn_nano: {bbox: 0.294, segm: 0.219}
  keypointrcnn_mobilenet_v4_fpn_nano: {bbox: 0.294, keypoints: 0.183}
  maskkeypointrcnn_mobilenet_v4_fpn_nano: {bbox: 0.294, segm: 0.219, keypoints: 0.183}
