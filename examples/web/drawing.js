// Boxes, masks and skeletons on a canvas.

const LONGEST = 1400; // pixels; a larger photo is shown smaller
const KEYPOINT_THRESHOLD = 0.2;

export function draw(canvas, image, detections, skeleton, longest = LONGEST) {
  const scale = Math.min(1, longest / Math.max(image.width, image.height));
  canvas.width = Math.max(1, image.width * scale);
  canvas.height = Math.max(1, image.height * scale);
  const pen = canvas.getContext("2d");
  const unit = Math.max(1, canvas.width / 400, canvas.height / 400);
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  pen.lineWidth = 1.5 * unit;
  pen.font = `${10 * unit}px system-ui, sans-serif`;
  pen.textBaseline = "top";

  for (const [i, { box, rotated_box, label, name, score, mask, keypoints }] of [...detections.entries()].reverse()) {
    pen.strokeStyle = pen.fillStyle = `hsl(${180 + 137.5 * (mask || keypoints ? i : label)} 100% 65%)`;
    const [x1, y1, x2, y2] = box.map((value) => value * scale);
    if (mask) drawMask(pen, mask, scale);
    if (keypoints) drawKeypoints(pen, keypoints, skeleton, scale, unit);
    const corners = rotated_box ? cornersOf(rotated_box, scale) : [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
    pen.beginPath();
    for (const corner of corners) pen.lineTo(...corner);
    pen.closePath();
    pen.stroke();
    const [x, y] = corners.reduce((a, b) => (b[0] + b[1] < a[0] + a[1] ? b : a)); // the top left one
    const caption = `${name} ${score.toFixed(2)}`;
    const top = Math.max(0, y - 12 * unit);
    const width = pen.measureText(caption).width + 4 * unit;
    const left = Math.max(0, Math.min(x, canvas.width - width));
    pen.fillRect(left, top, width, 12 * unit);
    pen.fillStyle = "black";
    pen.fillText(caption, left + 2 * unit, top + unit);
  }
}

// The angle is in radians, and turns the width clockwise from the x axis.
function cornersOf([x, y, width, height, angle], scale) {
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return [[-1, -1], [1, -1], [1, 1], [-1, 1]].map(([along, across]) => [
    scale * (x + (along * width * cos - across * height * sin) / 2),
    scale * (y + (along * width * sin + across * height * cos) / 2),
  ]);
}

// The canvas does the bilinear resize, in the alpha channel. docs/export.md has the rule that is exact to the pixel.
function drawMask(pen, { values, columns, frame }, scale) {
  const [x1, y1, x2, y2] = frame.map((value) => Math.round(value * scale));
  const [width, height] = [Math.max(1, x2 - x1), Math.max(1, y2 - y1)];
  const small = new ImageData(columns, values.length / columns);
  values.forEach((value, i) => (small.data[4 * i + 3] = 255 * value));
  const source = new OffscreenCanvas(small.width, small.height);
  source.getContext("2d").putImageData(small, 0, 0);

  const layer = new OffscreenCanvas(width, height).getContext("2d");
  layer.drawImage(source, 0, 0, width, height);
  const large = layer.getImageData(0, 0, width, height);
  for (let i = 3; i < large.data.length; i += 4) large.data[i] = large.data[i] > 127 ? 128 : 0;
  layer.putImageData(large, 0, 0);
  layer.globalCompositeOperation = "source-in";
  layer.fillStyle = pen.fillStyle;
  layer.fillRect(0, 0, width, height);
  pen.drawImage(layer.canvas, x1, y1);
}

function drawKeypoints(pen, keypoints, skeleton, scale, unit) {
  const seen = (keypoint) => keypoints[3 * keypoint + 2] >= KEYPOINT_THRESHOLD;
  const place = (keypoint) => [keypoints[3 * keypoint] * scale, keypoints[3 * keypoint + 1] * scale];
  pen.beginPath();
  for (const [a, b] of skeleton.filter((pair) => pair.every(seen))) {
    pen.moveTo(...place(a));
    pen.lineTo(...place(b));
  }
  pen.stroke();
  for (let keypoint = 0; keypoint < keypoints.length / 3; keypoint++) {
    pen.beginPath();
    if (seen(keypoint)) pen.arc(...place(keypoint), 3 * unit, 0, 2 * Math.PI);
    pen.fill();
  }
}
