"""Where a run's settings and its split come from: options, an earlier run's config.yaml, and the run it starts from."""

import shutil

import numpy as np
import pytest
import yaml
from training_parts import interrupted

import foveal
from foveal import FovealError, evaluation
from foveal.data import formats
from foveal.training import pipeline
from foveal.training.recipe import Choices

SMALL = {"epochs": 1, "device": "cpu"}


@pytest.fixture
def scored(monkeypatch):
    """The rows of each split that is scored."""
    rows, evaluate = [], evaluation.evaluate

    def record(model, dataset, splits, *decoded):
        rows.append(set(splits[0].rows.tolist()))
        return evaluate(model, dataset, splits, *decoded)

    monkeypatch.setattr(evaluation, "evaluate", record)
    return rows


def config_of(run):
    return yaml.safe_load((run.path / "config.yaml").read_text())


def test_going_on_with_the_same_data_holds_out_the_same_samples(shapes, write_folders, scored, tmp_path):
    data = write_folders(tmp_path / "data", *shapes(20, size=16))
    first = {"seed": 1, "group": r"^\d\d", "config": {"validation_share": 0.3, "model": "tiny"}}
    foveal.train(data, tmp_path / "a", **first, **SMALL)
    foveal.train(data, tmp_path / "b", from_=tmp_path / "a", **SMALL)
    with interrupted(step=0):
        foveal.train(data, tmp_path / "c", from_=tmp_path / "b", seed=2, **SMALL)
    foveal.train(data, tmp_path / "c", from_=tmp_path / "b", seed=2, resume=True, **SMALL)
    foveal.export(tmp_path / "c", tmp_path / "c.onnx", int8=True, budget=100)
    assert len(scored) == 5 and all(rows == scored[0] for rows in scored)

    other = config_of(foveal.train(shapes(9, size=16), tmp_path / "d", from_=tmp_path / "a", **SMALL))
    assert other["split_seed"] is other["validation_share"] is other["data"]["group"] is None


def test_going_on_with_more_data_holds_out_nothing_that_was_learnt(shapes, scored, tmp_path):
    images, labels = shapes(30, size=16)
    shuffled = np.random.default_rng(0).permutation(len(images))

    def train(rows, out, **options):
        foveal.train(([images[row] for row in rows], [labels[row] for row in rows]), tmp_path / out, **SMALL, **options)
        return {rows[place] for place in scored[-1]}

    first = train(old := shuffled[: len(images) // 2].tolist(), "a", model="tiny")
    with interrupted(step=0):
        train(everything := list(range(len(images))), "b", from_=tmp_path / "a")
    second = train(everything, "b", resume=True)
    assert second & set(old) == first < second
    # What the first run learnt is remembered through one that never sees it.
    train(shuffled[len(images) // 2 :].tolist(), "c", from_=tmp_path / "a")
    assert train(everything, "d", from_=tmp_path / "c", seed=5) & set(old) <= first


def test_a_fine_tuned_runs_config_repeats_it(shape_run, shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(shape_run.path, "first-try")
    with interrupted(step=0):
        foveal.train(shapes(4), "a", from_="first-try", **SMALL)
    model = (foveal.train(shapes(4), "a", resume=True, **SMALL).path / "model.onnx").read_bytes()
    monkeypatch.chdir("a")
    assert (foveal.train(shapes(4), "b", config="config.yaml", device="cpu").path / "model.onnx").read_bytes() == model
    assert b"first-try" not in model and b"split_seed" not in model

    overruled = foveal.train(shapes(4), "c", config="config.yaml", from_=shape_run.path, device="cpu")
    assert config_of(overruled)["from"] == str(shape_run.path)
    assert config_of(foveal.train(shapes(4), "d", config={"from": "signs"}, **SMALL))["from"] == "signs"
    with pytest.raises(FovealError, match="`from` must be"):
        foveal.train(shapes(4), "e", config={"from": 3})


def recipe(data, config, start=None, **options):
    request = pipeline.Request(data, None, config, options, start, None, False, False)
    settings = pipeline.requested_settings(request)
    task = pipeline.new_task(request, formats.read(data), settings, Choices(effort=settings["effort"]))
    return yaml.safe_load(yaml.safe_dump(task.settings()))


@pytest.mark.parametrize(
    ("kind", "start", "own"),
    [
        ("picture", None, {}),
        ("picture", None, {"loss": "focal", "augmentation": {"rotation": 3}}),
        ("picture", None, {"model": "lenet"}),
        ("picture", None, {"model": "svm"}),
        ("picture", "signs", {}),
        ("sketch", None, {"batch_size": 8}),
    ],
)
def test_another_effort_replaces_what_a_configs_effort_chose(shapes, write_doodles, tmp_path, kind, start, own):
    per_class = 5 if start or own else 400  # enough for the harder augmentation of a long run
    data = shapes(per_class, size=16) if kind == "picture" else write_doodles(tmp_path, ["a", "b"], per_class)
    saved = recipe(data, own, start, effort="quick", epochs=1)
    assert recipe(data, saved, start, effort="best") == recipe(data, own, start, effort="best")
    assert recipe(data, saved, start, effort="best", epochs=2)["epochs"] == 2
    assert recipe(data, saved, start, effort="quick") == saved


def test_a_run_with_another_effort_resumes_by_the_same_command(shape_run, shapes, tmp_path):
    options = {"config": shape_run.path / "config.yaml", "effort": "standard", **SMALL}
    with interrupted(step=0):
        foveal.train(shapes(4), tmp_path, **options)
    assert config_of(foveal.train(shapes(4), tmp_path, resume=True, **options))["model"] == "medium"
