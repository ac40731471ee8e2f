base: fasterrcnn_mobilenet_v3_large_fpn
min_size: 320
max_size: 640
rpn_pre_nms_top_n_test: 150
rpn_post_nms_top_n_test: 150
