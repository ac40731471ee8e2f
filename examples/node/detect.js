// Runs a Mask R-CNN in Node. It prints each object and draws its mask.
//
// rcnn-zoo export maskrcnn_resnet18_fpn_lite --sidecar -o model.onnx
// npm ci --ignore-scripts && node detect.js model.onnx photo.jpg drawn.png
import { readFile } from "node:fs/promises";
import ort from "onnxruntime-node";
import sharp from "sharp";

const COLOURS = [[255, 56, 56], [0, 194, 255], [72, 249, 10], [203, 56, 255], [255, 178, 29]];

const [model, source, target] = process.argv.slice(2);
const about = JSON.parse(await readFile(`${model}.json`, "utf8"));
if (about.bgr) throw new Error(`${model} takes BGR. Export it without --bgr.`);
const upright = sharp(source).rotate().flatten({ background: "white" }).toColourspace("srgb");
const { data: pixels, info } = await upright.raw().toBuffer({ resolveWithObject: true });
const { width, height } = info;

const session = await ort.InferenceSession.create(model);
const out = await session.run({ images: new ort.Tensor("uint8", pixels, [1, height, width, 3]) });
if (out.overflow?.data[0]) console.error("NMS exceeded a bound of this edge file, so detections may differ.");
const cells = out.masks.dims[3];

for (let row = 0; row < out.scores.size && out.scores.data[row] >= about.recommended_threshold; row++) {
  const [x1, y1, x2, y2] = out.boxes.data.subarray(4 * row);
  const mask = out.masks.data.subarray(row * cells * cells);
  let area = 0;
  // A mask spans its box. docs/export.md has the rule that is exact to the pixel.
  for (let y = Math.floor(y1); y < Math.min(y2, height); y++) {
    for (let x = Math.floor(x1); x < Math.min(x2, width); x++) {
      if (probability(mask, (x + 0.5 - x1) / (x2 - x1), (y + 0.5 - y1) / (y2 - y1)) <= 0.5) continue;
      area++;
      const at = 3 * (y * width + x);
      COLOURS[row % COLOURS.length].forEach((value, channel) => (pixels[at + channel] = (pixels[at + channel] + value) / 2));
    }
  }
  console.log([about.names[out.labels.data[row]], out.scores.data[row], x1, y1, x2, y2, area].join("\t"));
}
await sharp(pixels, { raw: { width, height, channels: 3 } }).toFile(target);

// Interpolates a mask at these shares of its width and height.
function probability(mask, across, down) {
  const [x, y] = [across * cells - 0.5, down * cells - 0.5];
  let sum = 0;
  for (let line = Math.max(Math.floor(y), 0); line < Math.min(y + 1, cells); line++) {
    for (let column = Math.max(Math.floor(x), 0); column < Math.min(x + 1, cells); column++) {
      sum += mask[line * cells + column] * (1 - Math.abs(x - column)) * (1 - Math.abs(y - line));
    }
  }
  return sum;
}
