"""Runs a Mask R-CNN in OpenCV 5, which is all that this needs. It prints each object and draws its mask.

rcnn-zoo export maskrcnn_resnet18_fpn_lite --runtime opencv --sidecar -o model.onnx
python detect.py model.onnx photo.jpg drawn.png
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np

PADDING = (104, 116, 124)  # what the models see as zero
COLOURS = [(56, 56, 255), (255, 194, 0), (10, 249, 72), (255, 56, 203), (29, 178, 255)]

model, source, target = sys.argv[1:]
about = json.loads(Path(f"{model}.json").read_bytes())
image = cv2.imread(source)
if image is None:
    sys.exit(f"{source}: OpenCV cannot read it.")

# A file of one size, such as an edge file, gets the image scaled to fit, in the top left corner of a canvas.
canvas, scale = image, 1.0
_, height, width, _ = about["inputs"]["images"]["shape"]
if isinstance(height, int):
    scale = min(height / image.shape[0], width / image.shape[1])
    fitted = cv2.resize(
        image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    )
    canvas = np.full((height, width, 3), PADDING, np.uint8)
    canvas[: fitted.shape[0], : fitted.shape[1]] = fitted

net = cv2.dnn.readNetFromONNX(model)
net.setInput((canvas if about["bgr"] else cv2.cvtColor(canvas, cv2.COLOR_BGR2RGB))[None], "images")
names = list(about["outputs"])
found = {name: output[0] for name, output in zip(names, net.forward(names), strict=True)}
boxes, scores, labels, masks = (found[name] for name in ("boxes", "scores", "labels", "masks"))
if found.get("overflow"):
    print("NMS exceeded a bound of this edge file, so detections may differ.", file=sys.stderr)

for row in np.flatnonzero(scores >= about["recommended_threshold"]):
    box = boxes[row] / scale
    # A mask spans its box. docs/export.md has the rule that is exact to the pixel.
    cell = (box[2:] - box[:2]) / masks.shape[-1]
    stretch = np.column_stack([np.diag(cell), box[:2] + cell / 2 - 0.5])
    inside = cv2.warpAffine(masks[row], stretch, image.shape[1::-1]) > 0.5
    image[inside] = image[inside] // 2 + np.array(COLOURS[row % len(COLOURS)]) // 2
    print(about["names"][labels[row]], scores[row], *box, inside.sum(), sep="\t")
cv2.imwrite(target, image)
