"""An ONNX Runtime session with safe settings."""

import os
from typing import Any

from numpy.typing import NDArray

from foveal import extras, kernels
from foveal.errors import FovealError
from foveal.runtime.metadata import read_info

Feeds = dict[str, NDArray[Any]]


class Session:
    """A model file, ready to run. `name` stands for it in messages. Safe to share between threads."""

    def __init__(self, content: bytes, name: object) -> None:
        extras.require("cpu", "prediction")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Left to itself it counts the machine's cores, not those that this process may use.
        options.intra_op_num_threads = kernels.threads()
        options.log_severity_level = 4  # failures are raised
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # A model is one file. This leaves a reference to any other with nowhere to lead.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=0)
        except Exception as error:  # its exceptions share no narrower base
            raise FovealError(f"{name} is not a usable ONNX model: {error}") from None
        self.content, self.name = content, name
        self.info = read_info(self._session.get_modelmeta().custom_metadata_map, name)
        output = self._session.get_outputs()[0]
        self._outputs, width, classes = [output.name], (output.shape or [None])[-1], len(self.info.classes)
        if classes and isinstance(width, int) and width != classes:
            raise FovealError(f"{name} has damaged metadata: it names {classes} classes for {width} outputs")

    def run(self, feeds: Feeds) -> NDArray[Any]:
        return self.run_for(self._outputs, feeds)[0]

    def run_for(self, outputs: list[str], feeds: Feeds) -> list[NDArray[Any]]:
        try:
            return self._session.run(outputs, feeds)
        except Exception as error:
            raise FovealError(f"{self.name} cannot be run on this input: {error}") from None
