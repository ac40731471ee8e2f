base: fasterrcnn_resnet50_fpn
family: keypoint
num_classes: 2
min_size: [640, 672, 704, 736, 768, 800]
