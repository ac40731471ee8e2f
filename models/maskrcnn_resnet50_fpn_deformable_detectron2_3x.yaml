base: maskrcnn_resnet50_fpn_detectron2_3x
deformable_stages: [2, 3, 4]
