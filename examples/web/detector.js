// Runs a file that follows the graph contract. See docs/export.md.
import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

ort.env.wasm.proxy = true; // the model runs in a worker, so that the page keeps responding

const PADDING = "rgb(124 116 104)"; // what the models see as zero

export async function openDetector(bytes) {
  const about = description(bytes);
  checkInput(about);
  const session = await ort.InferenceSession.create(bytes);
  return { about, detect: (image) => detect(session, about, image), close: () => session.release() };
}

// The page feeds uint8 RGB as [batch, height, width, 3]. For a file with another input, say what to do instead.
function checkInput({ preset, spec }) {
  if (spec.band_ranges?.length) {
    throw new Error("its model reads raw image bands, which this page cannot decode. Run it with `rcnn-zoo predict`");
  }
  const choices = ["channels_first", "float_input", "bgr"].filter((choice) => preset[choice]);
  if (!choices.length) return;
  const flags = choices.map((choice) => `--${choice.replace("_", "-")}`);
  const options = preset.interface ? `--preset ${preset.interface}` : flags.join(" and ");
  throw new Error(`this page needs the default input, channels-last uint8 RGB. Export it again without ${options}`);
}

// onnxruntime-web does not expose a file's metadata, so it is read from the protobuf: field 14 holds key-value pairs.
function description(bytes) {
  const text = (value) => new TextDecoder().decode(value);
  for (const [number, entry] of fields(bytes)) {
    const pair = number === 14 ? new Map(fields(entry)) : null;
    if (pair && text(pair.get(1)) === "rcnn_zoo") return JSON.parse(text(pair.get(2)));
  }
  throw new Error("it is not a whole ONNX file written by rcnn-zoo");
}

function* fields(bytes) {
  let at = 0;
  const varint = () => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      value += (bytes[at] & 127) * scale;
      if (!(bytes[at++] & 128)) return value;
    }
  };
  while (at < bytes.length) {
    const [tag, value] = [varint(), varint()];
    if (tag % 8 === 2) yield [tag >> 3, bytes.subarray(at, (at += value))];
  }
}

async function detect(session, { preset, spec, labels }, image) {
  // A file of one size gets the image in the top left corner of a canvas.
  const [height, width] = preset.size ?? [image.height, image.width];
  const scale = Math.min(height / image.height, width / image.width);
  const pen = new OffscreenCanvas(width, height).getContext("2d");
  pen.fillStyle = PADDING;
  pen.fillRect(0, 0, width, height);
  pen.fillStyle = "white"; // behind transparent parts
  pen.fillRect(0, 0, image.width * scale, image.height * scale);
  pen.drawImage(image, 0, 0, image.width * scale, image.height * scale);
  const rgba = pen.getImageData(0, 0, width, height).data;
  const batch = preset.batch ?? 1;
  const rgb = new Uint8Array(batch * height * width * 3);
  for (let i = 0; i < height * width * 3; i++) rgb[i] = rgba[i + Math.floor(i / 3)];

  const feed = { images: new ort.Tensor("uint8", rgb, [batch, height, width, 3]) };
  if (preset.tunable) {
    feed.score_threshold = new ort.Tensor("float32", [spec.box_score_thresh], []);
    feed.nms_threshold = new ort.Tensor("float32", [spec.box_nms_thresh], []);
  }
  const out = await session.run(feed);
  const row = (tensor, i) => {
    const size = tensor.dims.slice(2).reduce((a, b) => a * b);
    return tensor.data.subarray(i * size, (i + 1) * size);
  };
  const inPhoto = (value, axis) => Math.min(value, axis % 2 ? image.height : image.width); // not in the padding
  const detections = Array.from({ length: Number(out.num_detections.data[0]) }, (_, i) => {
    const box = Array.from(row(out.boxes, i), (value) => value / scale);
    const label = Number(out.labels.data[i]);
    return {
      box: box.map(inPhoto),
      label,
      name: labels.names[label],
      score: out.scores.data[i],
      rotated_box: out.rotated_boxes && Array.from(row(out.rotated_boxes, i), (value, j) => (j < 4 ? value / scale : value)),
      keypoints: out.keypoints && Array.from(row(out.keypoints, i), (value, j) => (j % 3 < 2 ? inPhoto(value / scale, j % 3) : value)),
      mask: out.masks && {
        values: row(out.masks, i),
        columns: out.masks.dims[3],
        frame: preset.paste_masks ? [0, 0, width / scale, height / scale] : box, // what the values span
      },
    };
  });
  const visible = detections.filter(({ box: [x1, y1, x2, y2] }) => x1 < x2 && y1 < y2);
  return Object.assign(visible, { overflow: Boolean(out.overflow?.data[0]) });
}
