base: fasterrcnn_resnet50_fpn_detectron2_1x
backbone: resnext101_32x8d
stride_in_1x1: false
image_std: [0.229, 0.22399999999999998, 0.225]
