import json

import numpy as np
import pytest
import torch
import yaml
from scipy.spatial.distance import cdist
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import foveal
from foveal import FovealError, kernels
from foveal.data.dataset import Split
from foveal.nn.svm import ROOT_FLOOR, Svm, SvmSettings
from foveal.training import svm, svm_fitting
from foveal.training.checkpoint import Checkpoint

WORDS = ["circle", "cross", "triangle"]
SMALL = {"svm": {}, "bag-of-features": {"grid": 6, "words": 20}}


@pytest.fixture(scope="module")
def doodles(tmp_path_factory, write_doodles):
    root = tmp_path_factory.mktemp("doodles")
    write_doodles(root / "train", WORDS, 20)
    write_doodles(root / "test", WORDS, 5, seed=1)
    return root


@pytest.fixture(scope="module", params=SMALL)
def run(request, doodles, tmp_path_factory):
    config = {"svm": SMALL[request.param] | {"C": [0.01, 10], "gamma": [1]}}
    return foveal.train(doodles, tmp_path_factory.mktemp("run"), model=request.param, config=config)


def strokes_in(folder):
    lines = [line for word in WORDS for line in (folder / f"{word}.ndjson").read_text().splitlines()]
    return foveal.Drawings.from_strokes([json.loads(line)["drawing"] for line in lines])


@pytest.mark.parametrize(("kernel", "classes"), [("rbf", 4), ("linear", 3), ("rbf", 2)])
def test_the_network_scores_as_scikit_learns_own_pipeline_does(kernel, classes):
    rng = np.random.default_rng(0)
    labels = np.arange(90) % classes
    features = (rng.normal(size=(90, 12)) + rng.normal(size=(classes, 12))[labels]) * rng.uniform(1, 2, 12) + 3
    network = Svm(16, classes, SvmSettings(kernel=kernel, C=(5,), gamma=(2,)))
    tensor = torch.tensor(features, dtype=torch.float32)
    next(svm_fitting.machines(network, tensor[:60], torch.tensor(labels[:60])))

    spread = 2 * 12  # the mean squared distance between standardised samples
    machine = SVC(kernel=kernel, C=5 if kernel == "rbf" else 5 / spread, gamma=2 / spread)
    outside = make_pipeline(StandardScaler(), OneVsRestClassifier(machine)).fit(features[:60], labels[:60])
    ours = network.scores(tensor[60:]).numpy() / svm_fitting.MARGIN
    np.testing.assert_allclose(
        ours[:, 1] if classes == 2 else ours, outside.decision_function(features[60:]), atol=0.01
    )


def test_a_bag_is_the_mean_of_gaussian_votes():
    torch.manual_seed(0)
    network, pictures = Svm(24, 2, SvmSettings(grid=3, words=5, softness=0.3)), torch.rand(2, 1, 24, 24)
    described = network.descriptors(pictures[:, 0])
    network.set_vocabulary(words := described[0, :5] * torch.linspace(0.7, 1, 5)[:, None])
    votes = np.exp(-cdist(described[1], words, "sqeuclidean") / (2 * 0.3**2))
    expected = (votes / votes.sum(1, keepdims=True)).mean(0)
    np.testing.assert_allclose(network.features(pictures)[1] ** 2 - ROOT_FLOOR / 9, expected, atol=1e-5)


def test_a_run_is_like_any_other(run):
    assert run.metrics["accuracy"] == 1 and run.metrics["calibration_error"] < 0.2
    best, other = run.metrics["search"]
    assert {best["C"], other["C"]} == {0.01, 10} and best["validation_loss"] <= other["validation_loss"]
    assert best["support_vectors"] == len(Checkpoint.load(run.path).network["support.bias"])
    assert "Grid search" in (run.path / "report.html").read_text()
    settings = yaml.safe_load((run.path / "config.yaml").read_text())
    assert "svm" in settings and "muon_rate" not in settings | run.model.info.training


def test_it_answers_for_strokes_and_pictures_in_either_file(run, doodles, tmp_path):
    drawings = strokes_in(doodles / "test")
    expected = run.model.probabilities(drawings)
    pictures = 255 - kernels.rasterize(drawings, 120, pen=4)
    assert (run.model.probabilities(pictures).argmax(1) == expected.argmax(1)).all()
    of_strokes = foveal.load(foveal.export(run.path, tmp_path / "strokes.onnx", input="strokes", classes=WORDS[1:]))
    np.testing.assert_allclose(
        of_strokes.probabilities(drawings), run.model.probabilities(drawings, WORDS[1:])[:, 1:], atol=0.02
    )
    assert run.model.predict(np.zeros((9, 9), np.uint8)).blank


def test_its_config_repeats_it_after_an_interruption(run, doodles, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(svm_fitting, "machines", interrupt)
        foveal.train(doodles, tmp_path, config=run.path / "config.yaml")
    again, drawings = foveal.train(doodles, tmp_path, resume=True), strokes_in(doodles / "test")
    np.testing.assert_allclose(again.model.probabilities(drawings), run.model.probabilities(drawings), atol=1e-5)


def test_weights_that_do_not_fit_together_are_refused(run, tmp_path):
    checkpoint = Checkpoint.load(run.path)
    checkpoint.network["support.weight"] = checkpoint.network["support.weight"][1:]
    checkpoint.save(tmp_path)
    with pytest.raises(FovealError, match="do not fit its model"):
        foveal.export(tmp_path, tmp_path / "model.onnx")


def test_a_linear_machine_learns_pictures_from_a_share_of_too_many(shape_folders, tmp_path, capsys):
    config = {"validation_share": 0, "svm": {"kernel": "linear", "most_samples": 30}}
    run = foveal.train(shape_folders, tmp_path, model="svm", config=config)
    assert "learns from 30 of the 60" in capsys.readouterr().err
    assert run.model.kind == "picture" and run.metrics["accuracy"] > 0.9
    assert set(Checkpoint.load(tmp_path).network) == {"head.weight", "head.bias"}


@pytest.mark.parametrize(("effort", "copies"), [("quick", 1), ("best", 5)])
def test_effort_sets_the_copies(doodles, shape_folders, tmp_path, effort, copies):
    data, settings = doodles if effort == "best" else shape_folders, {"grid": 4, "words": 30, "gamma": [1]}
    run = foveal.train(data, tmp_path, model="bag-of-features", effort=effort, config={"svm": settings})
    assert run.model.info.training["epochs"] == copies and run.metrics["accuracy"] > 0.7


def test_a_share_favours_rare_classes():
    labels = np.repeat(np.int32([0, 1, 2]), [50, 3, 20])
    share = svm._evenly(Split(labels, labels, np.arange(1, 73)), 23, seed=0)
    assert share.counts(3).tolist() == [10, 3, 10] and len(set(share.rows)) == 23


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"learning_rate": 0.1}, "learning_rate is a setting for neural networks"),
        ({"svm": {"most_samples": 5}}, "too few for 3 classes"),
        ({"svm": {"grid": 64}, "epochs": 100}, "too much memory"),
        ({"svm": {"C": []}}, "C"),
        ({"svm": {"kernal": "rbf"}}, "kernal"),
        ({"svm": 3}, "svm"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(doodles, tmp_path, config, message):
    with pytest.raises(FovealError, match=message):
        foveal.train(doodles, tmp_path / "run", model="svm", config=config)
    assert not (tmp_path / "run").exists()


def test_nothing_is_fine_tuned_from_or_into_one(run, doodles, doodle_run, tmp_path):
    for start, model in [(run.path, None), (run.path, "sketch"), (doodle_run.path, "svm")]:
        with pytest.raises(FovealError, match="--from is for neural networks"):
            foveal.train(doodles, tmp_path / "run", from_=start, model=model)


def test_featureless_pictures_are_refused(tmp_path):
    with pytest.raises(FovealError, match="cannot tell them apart"):
        foveal.train((np.zeros((12, 16, 16), np.uint8), [0, 1] * 6), tmp_path, model="svm", kind="picture")
