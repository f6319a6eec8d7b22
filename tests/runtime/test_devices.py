"""The choice of provider, against a stand-in for ONNX Runtime's CUDA build."""

import onnxruntime
import pytest
from command_line import command

import foveal
from foveal import FovealError
from foveal.runtime.session import CPU, CUDA


@pytest.fixture
def cuda_build(monkeypatch):
    """Like the real one, it raises for a GPU that is absent, and drops the provider if it cannot load its libraries."""
    asked, real = [], onnxruntime.InferenceSession

    def install(gpus, libraries=True):
        def open_session(content, options, providers, enable_fallback):
            session = real(content, options, [CPU])
            if providers[0] != CPU and libraries:
                asked.append(providers[0])
                if providers[0][1]["device_id"] >= gpus:
                    raise RuntimeError("invalid device ordinal")
                session.get_providers = lambda: [CUDA, CPU]
            return session

        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
        monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
        monkeypatch.setattr(onnxruntime, "InferenceSession", open_session)
        return asked

    return install


def test_cuda_is_the_default_where_it_is_built_in(shape_run, cuda_build):
    asked = cuda_build(gpus=2)
    devices = [foveal.load(shape_run.path, device).device for device in (None, "cuda:1", "cpu")]
    assert devices == ["cuda:0", "cuda:1", "cpu"]
    assert asked == [(CUDA, {"device_id": number, "use_tf32": 0}) for number in (0, 1)]


@pytest.mark.parametrize("libraries", [True, False])
def test_there_is_no_silent_fall_to_the_cpu(shape_run, cuda_build, libraries, capsys):
    cuda_build(gpus=0, libraries=libraries)
    with pytest.raises(FovealError, match="cuda:0 cannot be used"):
        foveal.load(shape_run.path, "cuda")
    assert foveal.load(shape_run.path).device == "cpu" and "Predicting on the CPU" in capsys.readouterr().err


@pytest.mark.parametrize(("device", "message"), [("cuda", "needs the gpu extra"), ("tpu", "cpu, cuda or cuda:N")])
def test_a_missing_device_is_an_error(shape_run, shape_folders, monkeypatch, device, message):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CPU])
    for name in ("predict", "eval"):
        result = command(name, shape_run.path, shape_folders, "--device", device)
        assert result.exit_code == 1 and message in result.stderr
