"""Networks, and the torch forms of the kernels that a GPU or an ONNX graph needs."""
