// Runs a sketch model's ONNX file on strokes, each of which is [xs, ys].
import * as ort from "./lib/ort.wasm.bundle.min.mjs";

const FORMAT_VERSION = 1;
const SIDE = 128; // of the picture that a model of pictures is shown
const PEN = 4;

ort.env.wasm.numThreads = 1; // more would need special headers from the server, and these networks are too small for them

// The strings or messages that a protocol buffer holds under one field's number.
function* fieldsOf(message, number) {
  for (const reader = protobuf.Reader.create(message); reader.pos < reader.len; ) {
    const tag = reader.uint32();
    if (tag >>> 3 === number) yield reader.bytes();
    else reader.skipType(tag & 7);
  }
}

// onnxruntime-web does not show a model's metadata, so it is read from the file, by ONNX's field numbers.
function metadataOf(bytes) {
  const text = (entry, number) => new TextDecoder().decode(fieldsOf(entry, number).next().value);
  return new Map([...fieldsOf(bytes, 14)].map((entry) => [text(entry, 1), text(entry, 2)]));
}

/** Paints strokes on a canvas's context, in its current colour and width. */
export function paint(pen, strokes) {
  pen.lineCap = pen.lineJoin = "round";
  for (const [xs, ys] of strokes) {
    pen.moveTo(xs[0] - pen.lineWidth / 100, ys[0]); // so that a single point leaves a dot
    xs.forEach((x, i) => pen.lineTo(x, ys[i]));
  }
  pen.stroke();
}

// For each name that a model's input may have. Either way the file does the rest, and so sees what it was trained on.
const TENSORS = {
  points(strokes) {
    const points = strokes.flatMap(([xs, ys]) => xs.flatMap((x, i) => [x, ys[i], i > 0 ? 1 : 0]));
    return new ort.Tensor("float32", points, [1, points.length / 3, 3]);
  },
  image(strokes) {
    const [xs, ys] = [0, 1].map((axis) => strokes.flatMap((stroke) => stroke[axis]));
    const [left, top] = [Math.min(...xs), Math.min(...ys)];
    const scale = (SIDE - 4 * PEN) / (Math.max(Math.max(...xs) - left, Math.max(...ys) - top) || 1);
    const fitted = (values, least) => values.map((value) => (value - least) * scale + 2 * PEN);
    const pen = new OffscreenCanvas(SIDE, SIDE).getContext("2d", { willReadFrequently: true });
    pen.lineWidth = PEN;
    paint(pen, strokes.map(([xs, ys]) => [fitted(xs, left), fitted(ys, top)]));
    return new ort.Tensor("uint8", pen.getImageData(0, 0, SIDE, SIDE).data, [1, SIDE, SIDE, 4]);
  },
};

/** Gives the model's `labels`, its `unsureBelow`, and `guess(strokes)`. */
export async function loadModel(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(`${address} could not be fetched (HTTP ${response.status})`);
  const bytes = new Uint8Array(await response.arrayBuffer());
  const session = await ort.InferenceSession.create(bytes);
  const about = metadataOf(bytes).get("foveal");
  if (!about) throw new Error(`foveal did not write ${address}`);
  const { format_version, kind, classes, unsure_below } = JSON.parse(about);
  if (format_version > FORMAT_VERSION) throw new Error(`${address} has a newer format than this page reads`);
  if (kind !== "sketch") throw new Error(`${address} is a ${kind} model, not one for sketches`);
  const [input] = session.inputNames;

  /** Every class as {label, probability}, the most probable first; none for a blank drawing. */
  async function guess(strokes) {
    if (!strokes.some(([xs]) => xs.length)) return [];
    const { probabilities } = await session.run({ [input]: TENSORS[input](strokes) });
    const guesses = classes.labels.map((label, i) => ({ label, probability: probabilities.data[i] }));
    return guesses.sort((a, b) => b.probability - a.probability);
  }

  await guess([[[0, 1], [0, 1]]]); // the first run is slow, so it should not be the user's
  return { labels: classes.labels, unsureBelow: unsure_below, guess };
}
