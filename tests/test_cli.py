import json
import shutil

import pytest
from command_line import command
from tiny_files import write_files

from foveal.cli import main


def test_train_picks_a_new_folder_each_time(shape_folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pets").symlink_to(shape_folders / "train")
    for folder in ("runs/pets", "runs/pets-2"):
        result = command("train", "pets", "--effort", "quick", "--epochs", 1, "--test", shape_folders / "test")
        assert result.exit_code == 0 and "on 30 samples" in result.stdout and f"{folder}/model.onnx" in result.stdout
        assert "Found class folders: 3 classes; 54 train, 6 validation, 30 test" in result.stderr


def test_eval_scores_the_test_split_or_else_everything(shape_run, shape_folders):
    scores = json.loads(command("eval", shape_run.path, shape_folders, "--json").stdout)
    assert scores == shape_run.metrics["test"] and {"count", "accuracy", "top3", "map3", "per_class"} <= set(scores)
    assert "on 60 samples" in command("eval", shape_run.path / "model.onnx", shape_folders / "train").stdout


def test_eval_matches_classes_by_name(shape_run, shape_folders, tmp_path):
    shutil.copytree(shape_folders / "test/stripe", tmp_path / "Stripe")
    scores = json.loads(command("eval", shape_run.path, tmp_path, "--json").stdout)
    assert (scores["accuracy"], scores["per_class"]["stripe"]["count"]) == (1, 10)
    shutil.copytree(shape_folders / "test/ring", tmp_path / "hoop")
    assert "no class 'hoop'" in command("eval", shape_run.path, tmp_path).stderr


def test_predict_takes_files_flat_folders_and_trees(shape_run, shape_folders):
    inputs = [shape_folders / "test/ring/001.png", shape_folders / "test/disc", shape_folders / "test"]
    lines = [
        json.loads(line)
        for line in command("predict", shape_run.path, *inputs, "--top", 2, "--json").stdout.splitlines()
    ]
    assert len(lines) == 1 + 10 + 30
    assert all(line["input"].split("/")[-2] == line["predictions"][0]["label"] for line in lines)
    assert [list(prediction) for prediction in lines[0]["predictions"]] == [["label", "id", "probability"]] * 2


def test_predict_reports_a_bad_file_and_goes_on(shape_run, shape_folders, tmp_path):
    (tmp_path / "a\x1b[2J.png").touch()
    shutil.copy(shape_folders / "test/ring/001.png", tmp_path / "b.png")
    result = command("predict", shape_run.path, tmp_path, "gone.jpg")
    assert result.exit_code == 1 and result.stdout.split()[2] == "ring"
    assert "a\\x1b[2J.png: it is empty" in result.stderr and "gone.jpg: No such file" in result.stderr


def test_export_writes_the_same_model_again(shape_run, tmp_path):
    assert command("export", shape_run.path, "--out", tmp_path / "again.onnx").exit_code == 0
    assert (tmp_path / "again.onnx").read_bytes() == (shape_run.path / "model.onnx").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train gone", "gone does not exist"),
        ("train .", "no labelled data"),
        ("eval gone .", "gone does not exist"),
        ("predict . x.png", "has no model.onnx"),
        ("predict notes.onnx x.png", "notes.onnx is not a usable ONNX model"),
        ("export notes.onnx --out x.onnx", "no trainable weights"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.onnx").write_text("notes")
    result = command(*arguments.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1) and message in result.stderr


@pytest.mark.parametrize("name", main.commands)
def test_help_has_an_example(name):
    assert f"  foveal {name}" in command(name, "--help").stdout.partition("Example")[2]


def test_predict_goes_on_past_a_folder_that_it_cannot_list(shape_run, tmp_path):
    (write_files(tmp_path, "a/1.png", "c/2.png") / "b").symlink_to(tmp_path)
    result = command("predict", shape_run.path, tmp_path, "--json")
    assert [json.loads(line)["input"][-5:] for line in result.stdout.splitlines()] == ["1.png", "2.png"]
    assert result.exit_code == 1 and f"{tmp_path / 'b'}: it is a link" in result.stderr
