# A start for fine-tuning. With the bundled weights, which know no angles, its boxes are upright.
base: fasterrcnn_resnet18_fpn_lite
family: oriented
