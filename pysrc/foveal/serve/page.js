// The page is a plain client of the API. Names from the model and from files are only ever set as textContent.

const $ = (selector) => document.querySelector(selector);
const model = await (await fetch("api/model")).json();
const [stage, pad, photo, box] = ["#stage", "#pad", "#photo", "#box"].map($);

let strokes = []; // each is [xs, ys], in thousandths of the pad's width
let files = {}; // image, and for a mesh lens
let size = null; // of the picture on show, in its own pixels

// Asking. One request is under way at a time, and only the newest of those that wait is ever sent.

let waiting = null;
let busy = false;
let generation = 0; // clearing starts a new one, and answers from older ones are dropped

async function ask(request) {
  waiting = request;
  if (busy) return;
  busy = true;
  while (waiting) {
    const [{ query = "", ...content }, asked, start] = [waiting, generation, performance.now()];
    waiting = null;
    const answer = await fetch(`api/predict?top=${innerWidth < 760 ? 5 : 7}&${query}`, { method: "POST", ...content })
      .then((response) => response.json())
      .catch(() => ({ error: "The server does not answer, or the file is too large." }));
    if (asked === generation) show(answer, performance.now() - start);
  }
  busy = false;
}

function show(answer = {}, milliseconds = 0) {
  const view = answer.views?.[0] ?? answer;
  const { verdict, guess, ranks } = model.kind === "mesh" ? describeView(view) : describeGuess(view);
  $("#verdict").textContent = verdict;
  $("#guess").textContent = guess ?? "";
  $("#guess").classList.toggle("unsure", Boolean(view.unsure));
  $("#error").textContent = answer.error ?? (answer.views?.length === 0 ? "The lens file has no spotlight targets." : "");
  $("#error").hidden = !$("#error").textContent;
  $("#timing").textContent = milliseconds && !answer.error ? `${milliseconds.toFixed(0)} ms there and back` : "";

  const list = $("#ranks");
  while (list.children.length > ranks.length) list.lastChild.remove();
  ranks.forEach(({ label, share, colour }, place) => {
    const row = list.children[place] ?? list.appendChild($("#rank").content.firstChild.cloneNode(true));
    const [name, value, bar] = row.children;
    name.textContent = name.title = label;
    value.textContent = `${(100 * share).toFixed(1)}%`;
    Object.assign(bar.firstChild.style, { width: `${100 * share}%`, color: colour ?? "" });
  });
  if (view.preview) showPicture(view.preview, answer.size);
}

function describeGuess({ predictions = [], unsure, blank }) {
  return {
    verdict: unsure && !blank ? "Unsure, but perhaps" : "Best guess",
    guess: blank ? "blank" : predictions[0]?.label,
    ranks: predictions.map(({ label, probability }) => ({ label, share: probability })),
  };
}

function describeView({ nodes, predictions = [], objects }) {
  if (objects) {
    const ranks = objects.map((find) => ({ label: `${Math.hypot(...find.ground).toFixed(2)} away`, share: find.confidence }));
    return { verdict: `On ${nodes.toLocaleString()} nodes`, guess: `${objects.length} found`, ranks };
  }
  const ranks = predictions.map((row) => ({ label: row.label, share: row.nodes / nodes, colour: model.colours[row.id] }));
  const guess = nodes === undefined ? "" : `${nodes.toLocaleString()} nodes`;
  return { verdict: "On the mesh", guess, ranks: ranks.sort((a, b) => b.share - a.share) };
}

function clear() {
  generation += 1;
  [strokes, files, size, waiting] = [[], {}, null, null];
  photo.hidden = box.hidden = true;
  $("#hint").hidden = false;
  $("#tip").textContent = "";
  if (pad) pad.hidden = false;
  layOut();
  show();
}

// Follows one pointer from its press to its release, so that a resting palm does not join in.
function onDrag(element, { start, move, end = () => {} }) {
  let pointer = null;
  element.addEventListener("pointerdown", (event) => {
    if (pointer !== null || event.button !== 0) return;
    element.setPointerCapture((pointer = event.pointerId));
    start(event);
  });
  element.addEventListener("pointermove", (event) => event.pointerId === pointer && move(event));
  element.addEventListener("lostpointercapture", (event) => {
    if (event.pointerId !== pointer) return;
    pointer = null;
    end();
  });
}

// Drawing.

function paint() {
  const pen = pad.getContext("2d");
  pen.reset();
  pen.scale(pad.width / 1000, pad.width / 1000);
  Object.assign(pen, { lineWidth: 9, lineCap: "round", lineJoin: "round", strokeStyle: getComputedStyle(pad).color });
  for (const [xs, ys] of strokes) {
    pen.moveTo(xs[0] - 0.1, ys[0]); // so that a tap leaves a dot
    xs.forEach((x, i) => pen.lineTo(x, ys[i]));
  }
  pen.stroke();
}

function askAboutStrokes() {
  $("#hint").hidden = true;
  paint();
  ask({ headers: { "Content-Type": "application/json" }, body: JSON.stringify({ drawing: strokes }) });
}

function extendStroke(event) {
  const { left, top, width } = pad.getBoundingClientRect();
  const [xs, ys] = strokes.at(-1) ?? [[], []];
  const between = event.getCoalescedEvents?.() ?? [];
  for (const { clientX, clientY } of between.length ? between : [event]) {
    xs.push(Math.round((1000 * (clientX - left)) / width));
    ys.push(Math.round((1000 * (clientY - top)) / width));
  }
  askAboutStrokes();
}

function undo() {
  strokes.pop();
  strokes.length ? askAboutStrokes() : clear();
}

if (pad) {
  onDrag(pad, { start: (event) => (strokes.push([[], []]), extendStroke(event)), move: extendStroke });
  $("#undo").onclick = undo;
  addEventListener("keydown", (event) => (event.ctrlKey || event.metaKey) && event.key === "z" && undo());
}

// Pictures and frames. The server decodes them, so the page shows what the model saw, in any format that foveal reads.

function askAboutFiles(query) {
  const body = new FormData();
  for (const [name, file] of Object.entries(files)) body.append(name, file);
  ask({ query, body });
}

function take(given) {
  if (!given.length) return;
  const kept = model.kind === "mesh" ? files : {}; // one lens file may serve many frames
  const chosen = [...given].map((file) => [/\.ya?ml$/i.test(file.name) ? "lens" : "image", file]);
  clear();
  files = { ...kept, ...Object.fromEntries(chosen) };
  const missing = model.kind === "mesh" && (!files.lens ? "its lens file" : !files.image && "a frame");
  $("#tip").textContent = missing ? `Now add ${missing}.` : "";
  if (!missing) askAboutFiles("preview=true");
}

function showPicture(uri, itsSize) {
  [photo.firstChild.src, size] = [uri, itsSize];
  photo.hidden = false;
  $("#hint").hidden = true;
  if (pad) pad.hidden = true;
  $("#tip").textContent = model.kind === "mesh" ? `${files.image.name}, ${files.lens.name}` : "Drag to crop; click for all of it.";
  layOut();
}

function layOut() {
  const { width, height } = stage.getBoundingClientRect();
  if (size) {
    const scale = Math.min(width / size[0], height / size[1]);
    Object.assign(photo.style, { width: `${size[0] * scale}px`, height: `${size[1] * scale}px` });
  }
  if (pad) {
    Object.assign(pad, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    paint();
  }
}

function pixelAt({ clientX, clientY }) {
  const { left, top, width, height } = photo.getBoundingClientRect();
  const shares = [(clientX - left) / width, (clientY - top) / height];
  return shares.map((share, axis) => Math.round(Math.min(Math.max(share, 0), 1) * size[axis]));
}

if (model.kind !== "mesh") {
  let corner, crop;
  onDrag(photo, {
    start(event) {
      [corner, crop, box.hidden] = [pixelAt(event), null, true];
    },
    move(event) {
      const other = pixelAt(event);
      const [left, top, right, bottom] = [Math.min, Math.max].flatMap((pick) => corner.map((at, axis) => pick(at, other[axis])));
      const along = (length, axis) => `${(100 * length) / size[axis]}%`;
      box.hidden = Math.min((right - left) / size[0], (bottom - top) / size[1]) < 0.01;
      crop = box.hidden ? null : [left, top, right, bottom];
      Object.assign(box.style, { left: along(left, 0), top: along(top, 1), width: along(right - left, 0), height: along(bottom - top, 1) });
    },
    end: () => askAboutFiles(crop ? `crop=${crop}` : ""),
  });
}

$("#clear").onclick = clear;
$("#open").onclick = $("#hint").onclick = () => $("#files").click();
$("#files").onchange = ({ target }) => {
  take(target.files);
  target.value = "";
};
addEventListener("paste", (event) => take(event.clipboardData.files));
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    event.preventDefault();
    stage.classList.toggle("over", name === "dragover");
    if (name === "drop") take(event.dataTransfer.files);
  });
}
new ResizeObserver(layOut).observe(stage);
clear();
