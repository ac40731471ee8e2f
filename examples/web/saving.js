// Downloads of what the page shows.
import { draw } from "./drawing.js";

export async function saveDrawing(name, image, detections, skeleton) {
  const canvas = new OffscreenCanvas(1, 1);
  draw(canvas, image, detections, skeleton, Infinity);
  download(`${stem(name)}.detections.png`, await canvas.convertToBlob());
}

export function saveDetections(name, image, detections) {
  const rows = detections.map(({ mask, ...rest }) => ({
    ...rest,
    mask: mask && { ...mask, values: Array.from(mask.values) },
  }));
  const content = { file_name: name, height: image.height, width: image.width, detections: rows };
  download(`${stem(name)}.detections.json`, new Blob([JSON.stringify(content)], { type: "application/json" }));
}

const stem = (name) => name.replace(/\.[^.]*$/, "");

function download(name, blob) {
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(blob) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
