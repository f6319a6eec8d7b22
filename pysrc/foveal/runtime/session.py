"""An ONNX Runtime session with safe settings."""

import os
import re
import sys
from contextlib import redirect_stdout
from typing import Any

from numpy.typing import NDArray

from foveal import extras, kernels
from foveal.errors import FovealError
from foveal.runtime.metadata import read_info

type Feeds = dict[str, NDArray[Any]]

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class Session:
    """A model file, ready to run. `name` stands for it in messages. Safe to share between threads.

    `device` is "cpu", "cuda" or "cuda:N", which must work; or None, for CUDA if this ONNX Runtime was built with it.
    """

    def __init__(self, content: bytes, name: object, device: str | None = "cpu") -> None:
        extras.require("cpu", "prediction")
        gpu = _gpu_number(device)
        try:  # on the CPU first, so that a bad file is not taken for a bad GPU
            self._session, self.device = _open(content, [CPU]), "cpu"
        except Exception as error:  # its exceptions share no narrower base
            raise FovealError(f"{name} is not a usable ONNX model: {error}") from None
        self.content, self.name = content, name
        self.info = read_info(self._session.get_modelmeta().custom_metadata_map, name)
        output = self._session.get_outputs()[0]
        self._outputs, width, classes = [output.name], (output.shape or [None])[-1], len(self.info.classes)
        if classes and isinstance(width, int) and width != classes:
            raise FovealError(f"{name} has damaged metadata: it names {classes} classes for {width} outputs")
        if gpu is None:
            return
        try:
            self._session, self.device = _open_on_gpu(content, gpu), f"cuda:{gpu}"
        except FovealError as error:
            if device is not None:
                raise
            from foveal.progress import warn  # tqdm is slow to import

            warn(f"Predicting on the CPU, since {error}")

    def run(self, feeds: Feeds) -> NDArray[Any]:
        return self.run_for(self._outputs, feeds)[0]

    def run_for(self, outputs: list[str], feeds: Feeds) -> list[NDArray[Any]]:
        try:
            return self._session.run(outputs, feeds)
        except Exception as error:
            raise FovealError(f"{self.name} cannot be run on this input: {error}") from None


def _gpu_number(device: str | None) -> int | None:
    import onnxruntime

    has_cuda = CUDA in onnxruntime.get_available_providers()
    if device is None:
        return 0 if has_cuda else None
    if not (match := re.fullmatch(r"cpu|(cuda)(?::([0-9]{1,4}))?", str(device).lower())):
        raise FovealError(f"the device must be cpu, cuda or cuda:N, not {device!r}")
    if match[1] and not has_cuda:
        raise FovealError(f"there is no device {device}: it needs the gpu extra in place of the cpu one")
    return int(match[2] or 0) if match[1] else None


def _open(content: bytes, providers: list[Any]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Left to itself it counts the machine's cores, not those that this process may use.
    options.intra_op_num_threads = kernels.threads()
    options.log_severity_level = 4  # failures are raised
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # A model is one file. This leaves a reference to any other with nowhere to lead.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    return onnxruntime.InferenceSession(content, options, providers, enable_fallback=0)


def _open_on_gpu(content: bytes, number: int) -> Any:
    import onnxruntime

    with redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls()  # so that NVIDIA's own wheels, which torch brings, will do
    try:  # TF32 keeps too few bits to give the CPU's answers
        session = _open(content, [(CUDA, {"device_id": number, "use_tf32": 0}), CPU])
    except Exception as error:
        raise FovealError(f"cuda:{number} cannot be used: {error}") from None
    if CUDA not in session.get_providers():  # it carries on without a provider that fails to load
        raise FovealError(f"cuda:{number} cannot be used: ONNX Runtime could not load CUDA, cuDNN or the driver")
    return session
