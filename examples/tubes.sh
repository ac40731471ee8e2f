#!/bin/sh
# Two keypoints on glue tubes, from COCO files. The valid folder is kept for the end. Usage: tubes.sh DATA [RUN [EPOCHS]]
set -eu
data=$1 run=${2:-runs/tubes}
rcnn-zoo train keypointrcnn_resnet18_fpn_lite --data "$data/train" -o "$run" --resume ${3:+--epochs "$3"}
for file in best.onnx best.safetensors; do
  rcnn-zoo eval "$run/$file" --data "$data/valid" --json "$run/test.$file.json"
done
