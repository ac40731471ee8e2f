#!/bin/sh
# Boxes of blood cells, from Pascal VOC files with their own splits. Usage: bccd.sh DATA [RUN [EPOCHS]]
set -eu
data=$1 run=${2:-runs/bccd}
rcnn-zoo train fasterrcnn_resnet18_fpn_lite --data "$data" -o "$run" --resume ${3:+--epochs "$3"}
for file in best.onnx best.safetensors; do
  rcnn-zoo eval "$run/$file" --data "$data" --split test --json "$run/test.$file.json"
done
