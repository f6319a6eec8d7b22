// Runs a sketch model from `foveal export RUN --input strokes`, which scales and rasterises a drawing by itself.
import * as ort from "./lib/ort.wasm.bundle.min.mjs";

const FORMAT_VERSION = 1;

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

/** Gives the model's `labels`, its `unsureBelow`, and `guess(strokes)`, where each stroke is [xs, ys]. */
export async function loadModel(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(`${address} could not be fetched (HTTP ${response.status})`);
  const bytes = new Uint8Array(await response.arrayBuffer());
  const session = await ort.InferenceSession.create(bytes);
  const about = metadataOf(bytes).get("foveal");
  if (!about) throw new Error(`foveal did not write ${address}`);
  const { format_version, classes, unsure_below } = JSON.parse(about);
  if (format_version > FORMAT_VERSION) throw new Error(`${address} has a newer format than this page reads`);
  if (session.inputNames[0] !== "points") throw new Error(`${address} must be a sketch model exported with --input strokes`);

  /** Every class as {label, probability}, the most probable first; none for a blank drawing. */
  async function guess(strokes) {
    const points = strokes.flatMap(([xs, ys]) => xs.flatMap((x, i) => [x, ys[i], i > 0 ? 1 : 0]));
    if (!points.length) return [];
    const { probabilities } = await session.run({ points: new ort.Tensor("float32", points, [1, points.length / 3, 3]) });
    const guesses = classes.labels.map((label, i) => ({ label, probability: probabilities.data[i] }));
    return guesses.sort((a, b) => b.probability - a.probability);
  }

  await guess([[[0, 1], [0, 1]]]); // the first run is slow, so it should not be the user's
  return { labels: classes.labels, unsureBelow: unsure_below, guess };
}
