base: fasterrcnn_resnet50_fpn_detectron2_1x
family: keypoint
num_classes: 2
