import json
import os
import shutil
import sys

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from sklearn.datasets import load_digits
from training_parts import interrupted

import foveal
from foveal import FovealError
from foveal.data.formats import read
from foveal.training import export, run
from foveal.training.checkpoint import Checkpoint
from foveal.training.pictures import PictureRecipe, PictureTask

QUICK = {"effort": "quick", "device": "cpu"}


def test_a_run_folder_holds_the_model_its_scores_and_its_settings(shape_run):
    assert shape_run.metrics["accuracy"] == shape_run.metrics["test"]["accuracy"] == 1
    assert json.loads((shape_run.path / "metrics.json").read_text()) == shape_run.metrics
    assert yaml.safe_load((shape_run.path / "config.yaml").read_text())["epochs"] == 40
    assert shape_run.metrics["history"][-1]["loss"] < shape_run.metrics["history"][0]["loss"]
    assert 0 < shape_run.metrics["share_waiting_for_data"] < 1


def test_real_digits_are_learnt_and_calibrated(tmp_path):
    digits = load_digits()
    images = (digits.images * 255 / 16).astype(np.uint8)
    test = (images[1300:], digits.target[1300:])
    metrics = foveal.train((images[:1300], digits.target[:1300]), tmp_path, test=test, epochs=8, **QUICK).metrics
    assert metrics["accuracy"] > 0.95 and metrics["calibration_error"] < 0.04


def test_real_signs_are_learnt(real_data, tmp_path):
    result = foveal.train(real_data("gtsrb"), tmp_path, classes=["19", "20", "Double curve"], epochs=8, **QUICK)
    assert result.metrics["count"] == 240 and result.metrics["accuracy"] > 0.9
    assert result.model.classes.ids == (19, 20, 21)


def test_classes_that_differ_only_in_colour(tmp_path):
    paints = {"red": (200, 30, 30), "orange": (220, 130, 30), "green": (30, 116, 30), "black": 20, "white": 235}
    rng = np.random.default_rng(0)
    labels = list(paints) * 40
    images = np.stack([np.full((16, 16, 3), paints[label]) * rng.uniform(0.8, 1.05) for label in labels])
    images = (images + rng.normal(0, 6, images.shape)).clip(0, 255).astype(np.uint8)
    result = foveal.train((images[:100], labels[:100]), tmp_path, test=(images[100:], labels[100:]), **QUICK)
    assert result.metrics["accuracy"] >= 0.98


def test_mirror_images_stay_different_classes_unless_a_table_pairs_them():
    images = np.zeros((200, 16, 16, 3), np.uint8)
    images[::2, :, :5] = images[1::2, :, 11:] = 255
    dataset = read((images, ["left", "right"] * 100))
    split = dataset.splits["train"]
    for mirror, least, most in (({}, 0, 0), ({"left": "right"}, 30, 70)):
        task = PictureTask(PictureRecipe(model="small", epochs=1, size=16, mirror=mirror), dataset.classes)
        (batch,), target = task.feeder(split)(split.rows, 0)
        detail = batch[:, 0].abs()
        is_right = detail[..., 8:].mean((1, 2)) > detail[..., :8].mean((1, 2))
        assert (is_right == target).float().mean() > 0.95
        assert least <= (target.numpy() != split.labels).sum() <= most


@pytest.mark.parametrize(
    "config", [{"loss": "focal", "balance": "batch"}, {"balance": "classes", "optimiser": "adamw"}]
)
def test_imbalanced_pictures_with_a_balanced_loss(shapes, tmp_path, config):
    images, labels = shapes(40)
    rows = [i for i, label in enumerate(labels) if label == "disc" or i < 18]
    data = (images[rows], np.take(labels, rows))
    assert foveal.train(data, tmp_path, test=shapes(10, 1), epochs=40, config=config, **QUICK).metrics["accuracy"] > 0.9


def model_bytes(data, folder, **options):
    return (foveal.train(data, folder, **QUICK | options).path / "model.onnx").read_bytes()


def test_the_seed_or_the_saved_config_gives_the_same_model(shapes, tmp_path):
    state, first = torch.get_rng_state(), model_bytes(shapes(8), tmp_path / "a", epochs=3, seed=5)
    assert torch.equal(torch.get_rng_state(), state)
    assert first == model_bytes(shapes(8), tmp_path / "b", config=tmp_path / "a/config.yaml")
    assert first != model_bytes(shapes(8), tmp_path / "c", epochs=3, seed=6)


def test_a_resumed_run_ends_where_an_unbroken_one_does(shapes, tmp_path):
    data, options = shapes(8), {"epochs": 4, "config": {"batch_size": 8}}
    unbroken = model_bytes(data, tmp_path / "a", **options)
    with interrupted(step=7):
        model_bytes(data, tmp_path / "b", **options)
    with pytest.raises(FovealError, match="another epochs"):
        model_bytes(data, tmp_path / "b", resume=True, epochs=9)
    with pytest.raises(FovealError, match="other data"):
        model_bytes(shapes(9), tmp_path / "b", resume=True)
    assert model_bytes(data, tmp_path / "b", resume=True) == unbroken


def test_an_earlier_run_is_replaced_only_when_asked_and_only_by_one_that_starts(shape_run, shapes, tmp_path):
    folder = shutil.copytree(shape_run.path, tmp_path / "run")
    before = (folder / "model.onnx").read_bytes()
    with pytest.raises(FovealError, match="--overwrite"):
        model_bytes(shapes(4), folder, epochs=1)
    with pytest.raises(FovealError, match="no picture model called"):
        model_bytes(shapes(4), folder, model="huge", overwrite=True)
    with run.claimed(folder), pytest.raises(FovealError, match="another run"):
        model_bytes(shapes(4), folder, epochs=1, overwrite=True)
    assert (folder / "model.onnx").read_bytes() == before != model_bytes(shapes(4), folder, epochs=1, overwrite=True)


def test_a_diverging_run_stops_and_keeps_its_last_good_checkpoint(shapes, tmp_path):
    with pytest.raises(FovealError, match="diverged"):
        model_bytes(shapes(4), tmp_path, epochs=30, config={"learning_rate": 1e6, "muon_rate": 1e6})
    assert all(tensor.isfinite().all() for tensor in Checkpoint.load(tmp_path).network.values())
    assert not (tmp_path / "model.onnx").exists()


def test_starting_from_a_run_keeps_what_it_knew(shape_run, shapes, tmp_path):
    frozen = {"learning_rate": 0, "muon_rate": 0}
    result = foveal.train(shapes(20, 2), tmp_path / "a", from_=shape_run.path, epochs=1, config=frozen, device="cpu")
    assert result.metrics["accuracy"] == 1
    images, labels = shapes(6, 2)
    result = foveal.train((images, [name == "ring" for name in labels]), tmp_path / "b", from_=shape_run.path, epochs=2)
    assert result.model.labels == ["False", "True"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"config": {"epoch": 3}}, "`epoch`.*`epochs`"),
        ({"config": {"augmentation": {"rotaton": 3}}}, "`rotaton`.*`rotation`"),
        ({"config": {"format_version": 9}}, "format version 9"),
        ({"config": {"mirror": {"ring": "hoop"}}}, "no class 'hoop'"),
        ({"config": {"batch_size": 1}}, "batch_size must be 2"),
        ({"epochs": 0}, "epochs"),
        ({"effort": "fast"}, "effort"),
        ({"device": "cuda:99"}, "no device cuda:99"),
        ({"classes": ["ring"]}, "two or more"),
        ({"test": (foveal.Drawings.from_strokes([[[[0, 9], [0, 9]]]]), ["ring"])}, "test data is strokes"),
        ({"from_": "missing"}, "missing does not exist"),
    ],
)
def test_bad_settings_are_named_and_leave_no_run(shapes, tmp_path, options, message):
    with pytest.raises(FovealError, match=message):
        foveal.train(shapes(4), tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_an_odd_sample_never_gets_a_batch_to_itself(shapes, tmp_path):
    config = {"batch_size": 2, "validation_share": 0}
    foveal.train(shapes(1), tmp_path, model="lenet", epochs=1, config=config)
    assert Checkpoint.load(tmp_path).progress.step == 1  # the three samples in one batch


def test_an_empty_class_folder_is_not_dropped(shapes, write_folders, tmp_path):
    (write_folders(tmp_path / "data", *shapes(2)) / "square").mkdir()
    with pytest.raises(FovealError, match="'square' has no training samples"):
        foveal.train(tmp_path / "data", tmp_path / "run")


@pytest.mark.parametrize("kind", ["picture", "sketch"])
def test_test_pictures_are_decoded_once_and_before_training(shape_folders, tmp_path, monkeypatch, kind):
    data, options = shutil.copytree(shape_folders, tmp_path / "data"), {"kind": kind, "epochs": 1, **QUICK}
    (bad := data / "test/ring/cut.png").write_bytes((data / "test/ring/001.png").read_bytes()[:200])
    with pytest.raises(FovealError, match=r"cut\.png"):
        foveal.train(data, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()

    bad.unlink()
    opened = []
    monkeypatch.setattr(Image, "open", lambda file, real=Image.open: [opened.append(str(file)), real(file)][1])
    monkeypatch.setattr("foveal.report.model_report.write_report", lambda *_: None)  # which shows a few mistakes
    result = foveal.train(data, tmp_path / "run", **options)
    assert opened.count(str(data / "test/ring/001.png")) == 1
    scores, again = result.metrics["test"], foveal.evaluate(result.model, data)
    assert scores["per_class"] == again["per_class"]
    assert scores["calibration_error"] == pytest.approx(again["calibration_error"], abs=1e-5)


@pytest.mark.parametrize("out", [None, "results/first"])
def test_a_run_that_cannot_start_leaves_no_folder_among_its_data(shapes, write_folders, tmp_path, monkeypatch, out):
    monkeypatch.chdir(write_folders(tmp_path, *shapes(4)))
    with pytest.raises(FovealError, match="no optimiser"):
        foveal.train(".", out, config={"optimiser": "sgd"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["disc", "ring", "stripe"]


def test_export_can_keep_some_classes(shape_run, shapes, tmp_path):
    images = shapes(3, seed=3)[0]
    model = foveal.load(foveal.export(shape_run.path, tmp_path / "two.onnx", classes=["stripe", "disc"]))
    assert model.labels == ["disc", "stripe"]
    expected = shape_run.model.probabilities(images, classes=model.labels)[:, [0, 2]]
    np.testing.assert_allclose(model.probabilities(images), expected, atol=1e-5)


def test_an_export_that_fails_its_check_leaves_no_file(shape_run, tmp_path, monkeypatch):
    monkeypatch.setattr(export.Session, "run", lambda self, feeds: np.full((len(feeds["image"]), 3), 1 / 3))
    with pytest.raises(FovealError, match="differs from the trained network"):
        foveal.export(shape_run.path, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_names_that_are_not_utf8_reach_the_model_and_its_report(shapes, write_folders, tmp_path):
    data = write_folders(tmp_path / "data", shapes(4)[0], [os.fsdecode(b"caf\xe9"), "tea"] * 6, "\udce9{}.png")
    result = foveal.train(data, tmp_path / "run", config={"model": "small", "size": 8, "epochs": 1})
    assert result.model.labels == ["caf\\xe9", "tea"]
    foveal.inspect(data, tmp_path / "data.html")
    assert all("caf\\xe9" in page.read_text() for page in (result.path / "report.html", tmp_path / "data.html"))
