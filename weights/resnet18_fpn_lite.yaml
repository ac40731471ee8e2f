tag: PERSON_V2
source: bundled
file: resnet18_fpn_lite.safetensors
sha256: f13eafeaaa6e8bd3295ca4e9cdad314df2eacc4c35e81ce608e25c71fbd4c275
earlier_sha256: [c2dfc36f074849259f65b323c7f4451b14b8cde0900578337d5b1d698b14bb08]
licence: Apache-2.0; trained on COCO 2017, whose labels are the COCO Consortium's (CC BY 4.0)
labels: person
bn_eps: 1.0e-05
recommended_threshold: 0.6
about: Finds people only. Trained on 2,856 images, for the first run and as a start for fine-tuning.
figures: person AP on 200 held-out images of COCO val2017
models:
  fasterrcnn_resnet18_fpn_lite: {bbox: 0.332}
  orientedrcnn_resnet18_fpn_lite: {bbox: 0.340}
  maskrcnn_resnet18_fpn_lite: {bbox: 0.332, segm: 0.261}
  keypointrcnn_resnet18_fpn_lite: {bbox: 0.332, keypoints: 0.204}
  maskkeypointrcnn_resnet18_fpn_lite: {bbox: 0.332, segm: 0.261, keypoints: 0.204}
