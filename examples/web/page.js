// The page's controls.
import { openDetector } from "./detector.js";
import { draw } from "./drawing.js";
import { saveDetections, saveDrawing } from "./saving.js";

const MAX_PIXELS = 60e6;
const CHECKPOINT = /\.(pt2?|pth|pkl|safetensors)$/i;
const element = (id) => document.getElementById(id);
const ownModels = new Map(); // from an option of the menu to its file's bytes

let detector = null;
let openOption = null; // the menu's entry for the detector
let image = null;
let imageName = "";
let thresholdWasMoved = false;
let queue = Promise.resolve();
export let detections = [];

function say(text, failed = false) {
  element("status").textContent = text;
  element("status").className = failed ? "failed" : "";
}

// Takes one change at a time, each with the name of the file to blame, and then detects with whatever did open.
function update(...steps) {
  queue = queue.then(async () => {
    const faults = [];
    for (const [name, step] of steps) {
      say(`Opening ${name}…`);
      await step().catch((error) => faults.push(`${name}: ${error.message ?? error}.`));
    }
    if (openOption) openOption.selected = true; // the menu names the model that runs, also after a failure
    let outcome = "";
    if (detector && image && faults.length < steps.length) {
      outcome = await detect().catch((error) => void faults.push(`${openOption.text}: ${error.message ?? error}.`));
    }
    say([...faults, outcome].join(" ").trim(), faults.length > 0);
  });
}

async function detect() {
  say("Detecting…");
  detections = [];
  element("saving").disabled = element("nothing").hidden = true;
  show();
  const began = performance.now();
  detections = await detector.detect(image);
  element("saving").disabled = false;
  show();
  const note = detections.overflow ? " NMS exceeded a bound of this edge file, so detections may differ." : "";
  // A fine-tuned model keeps the name of the one that it started from, so a user's own is named by its file too.
  const model = ownModels.has(openOption) ? `${openOption.text} (${detector.about.name})` : detector.about.name;
  return `${model} took ${Math.round(performance.now() - began)} ms for ${imageName}.${note}`;
}

async function useModel(blob, option) {
  const opened = await openDetector(new Uint8Array(await blob.arrayBuffer()));
  await detector?.close();
  detector = opened;
  openOption = option;
  element("threshold").min = Math.floor(100 * opened.about.spec.box_score_thresh) / 100;
  if (!thresholdWasMoved) element("threshold").value = opened.about.recommended_threshold;
}

async function useImage(blob, name) {
  // It is turned by its rotation tag.
  const opened = await createImageBitmap(blob, { colorSpaceConversion: "none" }).catch(() => null);
  if (!opened) throw new Error("it is neither a photo that this browser reads nor an ONNX file");
  if (opened.width * opened.height > MAX_PIXELS) throw new Error(`it is over ${MAX_PIXELS / 1e6} megapixels`);
  image = opened;
  imageName = name;
}

async function fetched(name) {
  const response = await fetch(`files/${name}`);
  if (!response.ok) throw new Error("it is missing. Start the page with `make web`");
  return response.blob();
}

function chosenModel() {
  const option = element("model").selectedOptions[0];
  return [option.text, async () => useModel(ownModels.get(option) ?? (await fetched(`${option.value}.onnx`)), option)];
}

// A file of the same name takes the earlier one's place. Its bytes are kept, since it may be exported anew.
async function addModel(file) {
  const copy = new Blob([await file.arrayBuffer()]);
  const option = [...ownModels.keys()].find(({ text }) => text === file.name) ?? new Option(file.name, file.name);
  await useModel(copy, option);
  ownModels.set(option, copy);
  element("model").add(option);
}

async function open(file) {
  if (CHECKPOINT.test(file.name)) throw new Error("this page takes ONNX. Make that with `rcnn-zoo export`");
  return file.name.toLowerCase().endsWith(".onnx") ? addModel(file) : useImage(file, file.name);
}

function take(files) {
  if (files.length) update(...Array.from(files, (file) => [file.name, () => open(file)]));
}

const shown = () => detections.filter(({ score }) => score >= element("threshold").valueAsNumber);

function show() {
  if (!detector || !image) return;
  element("shown").textContent = element("threshold").valueAsNumber.toFixed(2);
  draw(element("canvas"), image, shown(), detector.about.labels.skeleton);
  const item = ({ name, score }) =>
    Object.assign(document.createElement("li"), { textContent: `${name} ${score.toFixed(2)}` });
  element("found").replaceChildren(...shown().map(item));
  element("nothing").hidden = shown().length > 0 || element("saving").disabled;
}

element("threshold").oninput = () => {
  thresholdWasMoved = true;
  show();
};
element("model").onchange = () => update(chosenModel());
element("files").onchange = ({ target }) => {
  take(target.files);
  target.value = ""; // else choosing the same file again would go unnoticed
};
element("save-drawing").onclick = () => saveDrawing(imageName, image, shown(), detector.about.labels.skeleton);
element("save-detections").onclick = () => saveDetections(imageName, image, shown());
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  take(event.dataTransfer.files);
};
update(["astronaut.jpg", async () => useImage(await fetched("astronaut.jpg"), "astronaut.jpg")], chosenModel());
