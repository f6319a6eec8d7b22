"""ONNX Runtime as a peer, with nothing of foveal's around it."""

import onnxruntime


def on_one_thread(model):
    """A session on the CPU, from a model's path or bytes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
