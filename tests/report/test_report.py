import html
import json
import re
import shutil

import numpy as np
import pytest
from command_line import command
from PIL import Image

import foveal
from foveal.report.charts import Chart, line_chart, round_steps
from foveal.report.confusion import Confusion


def test_a_run_has_a_report_that_stands_alone(shape_run):
    text = (shape_run.path / "report.html").read_text()
    assert f"{shape_run.metrics['accuracy']:.2%}" in text and "near chance" not in text
    assert all(title in text for title in ("Loss", "Accuracy", "Calibration", "Confusion", "model file", "per sample"))
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="(.*?)"', text))


@pytest.mark.parametrize("kind", ["picture", "sketch"])
def test_the_code_in_a_report_runs(kind, shape_run, doodle_run, shape_folders, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run = shape_run if kind == "picture" else doodle_run
    for name in ("photo.jpg", "drawing.png"):
        shutil.copy(shape_folders / "test/ring/001.png", name)
    for snippet in re.findall(r'id="use-(?:python|onnx)">(.*?)</pre>', (run.path / "report.html").read_text(), re.S):
        exec(html.unescape(snippet), {})
    ours, bare = (line.rsplit(" ", 1) for line in capsys.readouterr().out.splitlines())
    assert ours[0] == bare[0] and float(ours[1]) == pytest.approx(float(bare[1]), abs=0.02)


def test_eval_shows_the_mistakes(doodle_run, write_doodles, tmp_path, page):
    cross, circle = doodle_run.model.labels
    write_doodles(tmp_path / "swapped", [cross, circle], 4)
    assert command("eval", doodle_run.path, tmp_path / "swapped", "--report", tmp_path / "r.html").exit_code == 0
    page.goto((tmp_path / "r.html").as_uri())
    assert "near chance" in page.inner_text(".notice")
    assert sorted(page.locator(".mistake h3").all_inner_texts()) == [cross] * 4 + [circle] * 4
    assert page.locator(".matrix tbody td").all_inner_texts() == ["", "4", "4", ""]


def test_many_classes_get_an_excerpt_and_an_overview(write_doodles, tmp_path, page):
    data = write_doodles(tmp_path / "data", [f"word{n}" for n in range(30)], 6)
    run = foveal.train(data, tmp_path / "run", epochs=1, config={"model": "doodle", "size": 32}, device="cpu")
    page.goto((run.path / "report.html").as_uri())
    assert page.locator(".matrix tbody tr").count() <= 20 and page.locator(".rows tr").count() == 31
    page.hover("#overview", position={"x": 100, "y": 3})
    assert re.fullmatch(r"word\d+ as word\d+: 1", page.inner_text("#cell"))


@pytest.mark.parametrize(
    ("name", "title"), [("camvid", "Each class against the rest"), ("seeker", "Predicted against true")]
)
def test_mesh_reports_show_frames(real_data, tmp_path, name, title):
    frames = real_data(name) / "validation"
    run = foveal.train(frames, tmp_path, test=frames, effort="quick", epochs=1, per_class=3, device="cpu")
    text = (run.path / "report.html").read_text()
    assert title in text and "Predicted: lens" in text and "data:image/jpeg" in text


def test_confused_classes_are_put_side_by_side():
    counts = np.eye(338, dtype=np.int64) * 50
    counts[[3, 300, 77, 200], [300, 150, 200, 77]] = 9, 7, 8, 2
    view = Confusion(counts).view()
    assert [pair[:3] for pair in view["pairs"]] == [(3, 300, 9), (77, 200, 8), (300, 150, 7), (200, 77, 2)]
    assert view["chosen"] == [3, 300, 150, 77, 200] and view["weakest"][:2] == [3, 77]


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0.983, 0.9991), (2.5, 2.5), (0, 200), (1, 1), (0, 0), (1e-5, 3e-5)])
def test_axes_span_their_data_in_a_few_steps(low, high):
    steps = round_steps(low, high)
    assert 2 <= len(steps) <= 8 and steps[0] <= low + 1e-12 and steps[-1] >= high - 1e-12


def test_a_chart_puts_points_on_their_ticks():
    chart = line_chart("", "", {"a": [(0, 0), (0.5, np.nan), (1, 1)], "b": []}, "xy", whole=True)
    assert [line.points for line in chart.lines] == [[[Chart.left, Chart.bottom], [Chart.right, Chart.top]]]
    assert chart.y_ticks[-1] == (Chart.top, "100%")


def test_a_run_on_noise_says_so_and_logs_for_tensorboard(write_folders, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    rng = np.random.default_rng(0)
    write_folders(tmp_path / "train", rng.integers(256, size=(20, 16, 16, 3), dtype=np.uint8), [0, 1] * 10)
    write_folders(tmp_path / "test", rng.integers(256, size=(60, 16, 16, 3), dtype=np.uint8), [0, 1] * 30)
    result = command("train", tmp_path, "--out", tmp_path / ".run", "--effort", "quick", "--epochs", 3, "--tensorboard")
    assert "The model is near chance" in result.stderr
    logged = EventAccumulator(str(tmp_path / ".run/tensorboard")).Reload().Scalars("validation_loss")
    history = json.loads((tmp_path / ".run/metrics.json").read_text())["history"]
    assert [event.value for event in logged] == pytest.approx([point["validation_loss"] for point in history])


def test_predict_saves_each_sample_with_its_bars(shape_run, shape_folders, doodle_run, write_doodles, tmp_path):
    ring, out = shape_folders / "test/ring/001.png", tmp_path / "out"
    assert command("predict", shape_run.path, ring, ring, "--save", out).stdout.count("  ring") == 2
    command("predict", doodle_run.path, write_doodles(tmp_path / "in", ["o"], 2), "--save", out)
    assert {path.name for path in out.iterdir()} == {"001-top.png", "001-top-2.png", "o-0-top.png", "o-1-top.png"}
    bar = (np.asarray(Image.open(out / "001-top.png"))[..., :3] == (0x63, 0x5B, 0xF0)).all(axis=2).sum(axis=1).max()
    assert bar / (0.54 * 864) == pytest.approx(shape_run.model.predict(ring).probability, abs=0.01)
    assert (out / "o-0-top.png").read_bytes() != (out / "o-1-top.png").read_bytes()
