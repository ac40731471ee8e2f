// The page's controls.
import { openDetector } from "./detector.js";
import { draw } from "./drawing.js";

const MOST_PIXELS = 60e6;
const element = (id) => document.getElementById(id);
const ownModels = new Map();
let [detector, picture, queue] = [null, null, Promise.resolve()];
export let detections = [];

function say(text, failed = false) {
  element("status").textContent = text;
  element("status").className = failed ? "failed" : "";
}

// Takes one change at a time, each with the name of the file to blame, and then detects.
function update(...steps) {
  queue = queue.then(async () => {
    let name;
    try {
      for (const [file, step] of steps) {
        say(`Opening ${(name = file)}…`);
        await step();
      }
      say("Detecting…");
      detections = [];
      show();
      await new Promise((resolve) => setTimeout(resolve, 30)); // lets the page repaint
      const began = performance.now();
      detections = await detector.detect(picture);
      show();
      say(`${detector.about.name} took ${Math.round(performance.now() - began)} ms.`);
    } catch (error) {
      say(`${name}: ${error.message ?? error}`, true);
    }
  });
}

async function useModel(blob) {
  const opened = await openDetector(new Uint8Array(await blob.arrayBuffer()));
  await detector?.close();
  [detector, detections] = [opened, []];
  element("threshold").min = Math.floor(100 * opened.about.spec.box_score_thresh) / 100;
  element("threshold").value = opened.about.recommended_threshold;
}

async function usePicture(blob) {
  const opened = await createImageBitmap(blob, { colorSpaceConversion: "none" }); // turned by its rotation tag
  if (opened.width * opened.height > MOST_PIXELS) throw new Error(`it is over ${MOST_PIXELS / 1e6} megapixels`);
  [picture, detections] = [opened, []];
}

async function fetched(name) {
  const response = await fetch(`files/${name}`);
  if (!response.ok) throw new Error("it is missing. Start the page with `make web`");
  return response.blob();
}

function chosenModel() {
  const option = element("model").selectedOptions[0];
  return [option.text, async () => useModel(ownModels.get(option) ?? (await fetched(`${option.value}.onnx`)))];
}

async function addModel(file) {
  await useModel(file);
  const option = new Option(file.name, "", true, true);
  ownModels.set(option, file);
  element("model").add(option);
}

function take(files) {
  const open = (file) => (file.name.toLowerCase().endsWith(".onnx") ? addModel(file) : usePicture(file));
  if (files.length) update(...Array.from(files, (file) => [file.name, () => open(file)]));
}

function show() {
  if (!detector || !picture) return;
  const threshold = element("threshold").valueAsNumber;
  const shown = detections.filter(({ score }) => score >= threshold);
  element("shown").textContent = threshold.toFixed(2);
  draw(element("canvas"), picture, shown, detector.about.labels.skeleton);
  const item = ({ name, score }) =>
    Object.assign(document.createElement("li"), { textContent: `${name} ${score.toFixed(2)}` });
  element("found").replaceChildren(...shown.map(item));
}

element("threshold").oninput = show;
element("model").onchange = () => update(chosenModel());
element("files").onchange = ({ target }) => take(target.files);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  take(event.dataTransfer.files);
};
update(["astronaut.jpg", async () => usePicture(await fetched("astronaut.jpg"))], chosenModel());
