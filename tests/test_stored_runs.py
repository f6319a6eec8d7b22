"""What every earlier release wrote still opens, whole. Mend the code, never the fixtures."""

import json
import runpy
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import foveal
from foveal import FovealError
from foveal.saving import RUN_VERSION
from foveal.training.checkpoint import Checkpoint

FIXTURES = Path(__file__).with_name("fixtures")
record = SimpleNamespace(**runpy.run_path(FIXTURES / "record.py"))


@pytest.fixture(params=sorted(FIXTURES.glob("*/*.tar.xz")), ids=lambda path: f"{path.parent.name}-{path.name[:-7]}")
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_a_stored_run_predicts_exports_and_trains_on(stored):
    run, data, expected = stored / "run", stored / "data", json.loads((stored / "answers.json").read_text())
    for model in (run, foveal.export(run, stored / "exported.onnx")):
        np.testing.assert_allclose(record.answers(foveal.load(model), data), expected, atol=2e-3)

    further = foveal.train(data, stored / "further", from_=run, config=run / "config.yaml", epochs=1, device="cpu")
    before, after = (Checkpoint.load(folder).network for folder in (run, further.path))
    frozen = [name for name, weight in before.items() if weight.numel() > record.KEPT]  # by the stored config's rates
    assert frozen and all(before[name].equal(after[name]) for name in frozen)


def test_a_stored_run_resumes_on_its_own_data(stored):
    before = json.loads((stored / "run" / "metrics.json").read_text())
    resumed = foveal.train(stored / "data", stored / "run", resume=True, device="cpu")
    assert resumed.metrics["history"] == before["history"]
    assert resumed.metrics["count"] == before["count"]


def test_a_newer_or_damaged_checkpoint_is_refused_by_name(shape_run, tmp_path):
    checkpoint, path = Checkpoint.load(shape_run.path), tmp_path / "checkpoint.safetensors"
    checkpoint.progress.format_version = RUN_VERSION + 1
    checkpoint.save(tmp_path)
    with pytest.raises(FovealError, match=f"{path} has format version {RUN_VERSION + 1}"):
        foveal.export(tmp_path, tmp_path / "model.onnx")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(FovealError, match=f"{path} is damaged"):
        foveal.export(tmp_path, tmp_path / "model.onnx")


def test_a_networks_name_keeps_its_meaning():
    """A checkpoint holds only the name, so other widths, dilations or constants need a new one."""
    for path in FIXTURES.glob("*/networks.json"):
        for title, expected in json.loads(path.read_text()).items():
            tolerance = 1e-3 * np.abs(expected).max()
            np.testing.assert_allclose(record.response(title), expected, atol=tolerance, err_msg=title)


def test_this_version_is_recorded():
    """If not, run tests/fixtures/record.py."""
    folder = FIXTURES / f"version-{RUN_VERSION}"
    assert all((folder / f"{kind}.tar.xz").exists() for kind in record.SETTINGS)
    assert set(record.network_names()) <= json.loads((folder / "networks.json").read_text()).keys()
