// A pad that guesses while you draw. Labels are only ever set as textContent.
import { loadModel, paint } from "./model.js";

const SHOWN = 5;
const SPACING = 10; // the least between two points, as each costs time; a pixel of the network's is 20 at full size

const $ = (selector) => document.querySelector(selector);
const pad = $("canvas");
const strokes = []; // each is [xs, ys], in the pad's own pixels
let model = null;
let pointer = null; // only one draws at a time, so that a resting palm does not join in
let scheduled = false;

function showStrokes() {
  const pen = pad.getContext("2d");
  pen.reset();
  Object.assign(pen, { lineWidth: 12, strokeStyle: getComputedStyle(pad).color });
  paint(pen, strokes);
}

function rowFor({ label, probability }) {
  const row = $("template").content.firstChild.cloneNode(true);
  const [name, share, bar] = row.children;
  [name.textContent, share.textContent, bar.value] = [label, `${(100 * probability).toFixed(1)}%`, probability];
  return row;
}

async function showGuesses() {
  const start = performance.now();
  const guesses = (await model.guess(strokes)).slice(0, SHOWN);
  const [best] = guesses;
  $("#timing").textContent = best ? `${(performance.now() - start).toFixed(1)} ms` : "";
  $("#guess").textContent = best?.label ?? "";
  $("#guess").classList.toggle("unsure", best?.probability < model.unsureBelow);
  $("ol").replaceChildren(...guesses.map(rowFor));
}

function fail(error) {
  $("#status").textContent = `The model does not run: ${error.message}`;
  $("#status").classList.add("failed");
}

// At most once for each frame of the display, however fast points arrive.
function refresh() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    showStrokes();
    if (model) showGuesses().catch(fail);
  });
}

function extendStroke({ pointerId, offsetX, offsetY }) {
  if (pointerId !== pointer) return;
  const [x, y] = [offsetX, offsetY].map((offset) => Math.round((offset * pad.width) / pad.clientWidth));
  const [xs, ys] = strokes.at(-1);
  if (xs.length && Math.hypot(x - xs.at(-1), y - ys.at(-1)) < SPACING) return;
  xs.push(x);
  ys.push(y);
  refresh();
}

function keepStrokes(count) {
  strokes.splice(count);
  pointer = null;
  refresh();
}

pad.onpointerdown = (event) => {
  if (pointer !== null || event.button !== 0) return;
  pad.setPointerCapture((pointer = event.pointerId));
  strokes.push([[], []]);
  extendStroke(event);
};
pad.onpointermove = extendStroke;
pad.onlostpointercapture = ({ pointerId }) => {
  if (pointerId === pointer) pointer = null;
};
$("#undo").onclick = () => keepStrokes(strokes.length - 1);
$("#clear").onclick = () => keepStrokes(0);
matchMedia("(prefers-color-scheme: dark)").onchange = refresh;

try {
  model = await loadModel("model.onnx");
  $("#status").textContent = `The model knows ${model.labels.length} words, and runs on this device.`;
  refresh();
} catch (error) {
  fail(error);
}
