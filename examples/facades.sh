#!/bin/sh
# Masks of building parts, from one COCO file, of which a fifth is kept for the end. Usage: facades.sh DATA [RUN [EPOCHS]]
set -eu
data=$1 run=${2:-runs/facades}
python "$(dirname "$0")/split_coco.py" "$data/_annotations.coco.json" "$run/labels"
rcnn-zoo train maskrcnn_resnet18_fpn_lite --data "$run/labels/train.json" --images "$data" -o "$run" --resume ${3:+--epochs "$3"}
for file in best.onnx best.safetensors; do
  rcnn-zoo eval "$run/$file" --data "$run/labels/test.json" --images "$data" --json "$run/test.$file.json"
done
