import json
import shutil
from xml.etree import ElementTree

import pytest
from command_line import command
from PIL import Image
from scipy.stats import binomtest

import foveal
from foveal import FovealError


def edited_copy(run, folder, **changes):
    shutil.copytree(run.path, folder)
    (folder / "metrics.json").write_text(json.dumps(run.metrics | changes))
    return folder


def test_a_row_repeats_the_runs_figures(shape_run, tmp_path, capsys):
    row, other = foveal.compare([shape_run.path, edited_copy(shape_run, tmp_path / "worse", accuracy=0.7)])
    assert all(row[key] == shape_run.metrics[key] for key in ("accuracy", "count", "parameters", "training_seconds"))
    assert row["bytes"] == (shape_run.path / "model.onnx").stat().st_size and row["latency"] > 0
    assert other["interval"] == pytest.approx(binomtest(21, 30).proportion_ci(method="wilson"), abs=1e-4)
    assert "same samples" not in capsys.readouterr().err


def test_data_scores_any_model(shape_run, shapes, capsys):
    file, data = shape_run.path / "model.onnx", shapes(4, seed=5)
    assert foveal.compare([file])[0]["accuracy"] is None and "no recorded score" in capsys.readouterr().err
    of_run, of_file = foveal.compare([shape_run.path, file], data=data)
    assert of_run["accuracy"] == of_file["accuracy"] == foveal.evaluate(file, data)["accuracy"]
    assert (of_run["count"], of_run["split"]) == (12, "all")
    assert of_run["training_seconds"] and of_file["training_seconds"] is None


def test_the_command_prints_plots_and_overwrites_nothing(shape_run, doodle_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "comparison.png").write_text("mine")
    result = command("compare", shape_run.path, doodle_run.path, doodle_run.path / "model.onnx")
    titles, first, _, bare, plot = result.stdout.splitlines()
    assert all(title in titles for title in ("accuracy", "size", "latency", "training")) and "–" in bare
    assert f"{shape_run.metrics['accuracy']:.2%}" in first and first.endswith(str(shape_run.path))
    assert "not all scored on the same samples" in result.stderr
    assert plot == "plot: comparison-2.png" and Image.open("comparison-2.png").format == "PNG"
    assert (tmp_path / "comparison.png").read_text() == "mine"
    assert json.loads(command("compare", shape_run.path, "--json", "--no-plot").stdout)["model"] == "small"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_name_stays_text(shape_run, tmp_path):
    result = command(
        "compare", edited_copy(shape_run, tmp_path / "$\\frac$ -->\x1b<b>"), "--out", tmp_path / "plot.svg"
    )
    assert "\x1b" not in result.stdout and "<b>" in result.stdout
    assert not [node for node in ElementTree.parse(tmp_path / "plot.svg").iter() if node.tag.endswith("}b")]


@pytest.mark.parametrize(
    ("changes", "message"), [({"accuracy": "high"}, "is damaged"), ({"format_version": 99}, "upgrade foveal")]
)
def test_bad_metrics_are_refused_by_name(shape_run, tmp_path, changes, message):
    with pytest.raises(FovealError, match=f"metrics.json.*{message}"):
        foveal.compare([edited_copy(shape_run, tmp_path / "run", **changes)])


def test_slips_are_refused(shape_run):
    assert "must end in .png" in command("compare", shape_run.path, "--out", shape_run.path / "model.onnx").stderr
    with pytest.raises(FovealError, match="a list"):
        foveal.compare(str(shape_run.path))


def test_meshes_are_compared_with_meshes(shape_run, tmp_path, request):
    shutil.unpack_archive(request.config.rootpath / "tests/fixtures/version-1/mesh.tar.xz", tmp_path)
    run, data = tmp_path / "run", tmp_path / "data"
    assert foveal.compare([run])[0]["latency"] is None
    (row,) = foveal.compare([run], tmp_path / "plot.pdf", data=data)
    assert row["mean_iou"] == foveal.evaluate(run, data)["mean_iou"] and row["latency"] and not row["interval"]
    with pytest.raises(FovealError, match="one sort at a time"):
        foveal.compare([run, shape_run.path])
