# One map, from a dilated last stage (Li et al., 2017).
base: fasterrcnn_resnet50_fpn_detectron2_1x
family: mask
dilated_last_stage: true
neck: none
size_divisible: 1
anchor_sizes: [[32, 64, 128, 256, 512]]
anchor_strides: [16]
rpn_pre_nms_top_n_test: 6000
