"""Training, scoring, predicting and exporting meshes, through the command line and the Python API."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
import yaml
from ball_frames import CLASSES, CLASSIFICATION, LENS, PROJECTION, SEEKER, write_config, write_data
from command_line import command
from PIL import Image

import foveal
from foveal import FovealError
from foveal.kernels.mesh import sample
from foveal.mesh import Camera
from foveal.training import mesh as mesh_task


def run(*arguments, fails=False):
    result = command(*arguments)
    assert result.exit_code == fails, result.output
    return result


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """These frames are too small to repay a second."""
    before = foveal.kernels.threads()
    foveal.set_threads(1)
    yield
    foveal.set_threads(before)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("frames"), {"training": 16, "validation": 2, "testing": 4})


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    return foveal.train(data, tmp_path_factory.mktemp("run"), model="dilated-small", epochs=5)


def first_frame(data):
    return np.asarray(Image.open(data / "testing/image0.jpg")), Camera.read(data / "testing/lens0.yaml")


def test_a_run_learns_and_eval_repeats_its_score(trained, data, tmp_path):
    assert trained.metrics["mean_iou"] > 0.85
    result = run("eval", trained.path, data, "--json", "--curves", tmp_path)
    scores = json.loads(result.stdout)
    assert scores == trained.metrics["test"]
    assert scores["unassigned_colours"] == [{"colour": [1, 2, 3], "pixels": 4 * 60}]
    assert "[1, 2, 3] on 240 pixels" in result.stderr
    assert {"precision", "recall", "iou"} < scores["per_class"]["ball"].keys()
    assert (len(list(tmp_path.glob("1-ball-*.csv"))), len(list(tmp_path.glob("*.png")))) == (9, 2)


def test_eval_counts_what_predict_says(trained, data):
    hits = np.zeros((2, 2), int)
    for i in range(4):
        frame = trained.model.predict(data / f"testing/image{i}.jpg", Camera.read(data / f"testing/lens{i}.yaml"))
        x, y = np.rint(frame.pixels).astype(int).T
        red = np.asarray(Image.open(data / f"testing/mask{i}.png"))[y, x, 0]
        np.add.at(hits, (red[red != 1] // 255, frame.probabilities[red != 1].argmax(1)), 1)
    assert hits.tolist() == trained.metrics["test"]["confusion"]
    assert trained.metrics["mean_iou"] == pytest.approx(np.mean(hits.diagonal() / (hits.sum() - hits.diagonal()[::-1])))


def test_frames_without_a_config_are_scored_by_the_models_colours(trained, data, tmp_path):
    shutil.copytree(data / "testing", tmp_path / "more")
    assert foveal.evaluate(trained.model, tmp_path / "more") == trained.metrics["test"]
    swapped = write_config(tmp_path / "c.yaml", {**CLASSIFICATION, "config": {"classes": CLASSES[::-1]}})
    assert foveal.evaluate(trained.model, tmp_path / "more", config=swapped) == trained.metrics["test"]
    only = foveal.evaluate(trained.model, data, classes=["ball"])
    assert only["count"] == trained.metrics["test"]["per_class"]["ball"]["count"]


def test_plain_onnx_runtime_gives_the_kernels_answers(trained, data):
    image, camera = first_frame(data)
    frame, session = trained.model.predict(image, camera), onnxruntime.InferenceSession(trained.path / "model.onnx")
    table = np.vstack([frame.neighbours, np.full((1, 6), len(frame.pixels), np.int32)])
    (expected,) = session.run(["probabilities"], {"features": sample(image, frame.pixels), "neighbours": table})
    assert isinstance(trained.model.engine, list)
    np.testing.assert_allclose(frame.probabilities, expected[:-1], atol=1e-5)
    mesh = json.loads(session.get_modelmeta().custom_metadata_map["foveal"])["input"]["mesh"]
    assert (mesh["radius"], mesh["max_distance"], mesh["edge_type"]) == (0.12, 3, "HARD")


def test_an_edited_graph_goes_to_onnx_runtime(trained, data, tmp_path):
    model = onnx.load(trained.path / "model.onnx")
    model.graph.node[-1].op_type = "LogSoftmax"
    onnx.save(model, tmp_path / "edited.onnx")
    edited, original = (
        one.predict(*first_frame(data)) for one in (foveal.load(tmp_path / "edited.onnx"), trained.model)
    )
    np.testing.assert_allclose(np.exp(edited.probabilities), original.probabilities, atol=1e-5)


def test_predict_finds_lens_files_skips_masks_and_draws(trained, data, tmp_path):
    result = run("predict", trained.path, data / "testing", "--json", "--nodes", "--overlay", tmp_path)
    records = list(map(json.loads, result.stdout.splitlines()))
    assert [record["predictions"][0]["label"] for record in records] == ["field"] * 4
    ball = np.rint(records[0]["pixels"]).astype(int)[np.argmax(records[0]["probabilities"], axis=0)[1]]
    assert Image.open(records[0]["overlay"]).getpixel(tuple(ball)) == (255, 0, 0)
    shutil.copy(data / "testing/image0.jpg", tmp_path / "photo.jpg")
    assert "add photo.yaml" in run("predict", trained.path, tmp_path / "photo.jpg", fails=True).stderr
    assert "ball" in run("predict", trained.path, tmp_path / "photo.jpg", "--lens", data / "testing/lens0.yaml").stdout


def test_a_moving_camera_needs_no_new_mesh_or_memory(trained, data):
    model, (image, camera) = foveal.load(trained.path, height_range=(0.9, 1.1)), first_frame(data)
    heights, kept = list(model.meshes.heights), model.predict(image, camera.posed(camera.rotation, 1.1))
    before = kept.probabilities.copy()
    frames = [
        model.predict(image[..., ::-1], camera.posed(camera.rotation, h), "BGR", copy=False) for h in (1, 0.93, 1.1)
    ]
    assert model.meshes.heights == heights
    assert np.shares_memory(frames[0].probabilities, frames[2].probabilities)
    assert np.array_equal(frames[2].probabilities, before)
    assert np.array_equal(kept.probabilities, before)
    assert model.predict(image, camera.posed([[0, 0, -1], [0, 1, 0], [1, 0, 0]], 1)).probabilities.shape == (0, 2)


def test_threads_share_a_predictor(trained, data):
    image, camera = first_frame(data)
    images = [np.roll(image, 9 * i, axis=1) for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        frames = list(pool.map(lambda one: trained.model.predict(one, camera), images))
    for one, frame in zip(images, frames, strict=True):
        assert np.array_equal(frame.probabilities, trained.model.predict(one, camera).probabilities)


def test_a_portable_network_goes_to_model_yaml_and_back(trained, data, tmp_path):
    assert "--model portable" in run("export", trained.path, "--out", tmp_path / "no.yaml", fails=True).stderr
    first = foveal.train(data, tmp_path / "first", model="portable", epochs=2)
    run("export", first.path, "--out", tmp_path / "model.yaml")
    run("export", tmp_path / "model.yaml", "--out", tmp_path / "again.onnx", "--max-distance", 3)
    for name in ("model.yaml", "again.onnx"):
        assert foveal.evaluate(tmp_path / name, data)["confusion"] == first.metrics["test"]["confusion"]
    frozen = {"learning_rate": 0, "muon_rate": 0}
    tuned = foveal.train(data, tmp_path / "tuned", from_=tmp_path / "model.yaml", epochs=1, config=frozen)
    assert tuned.metrics["test"]["confusion"] == first.metrics["test"]["confusion"]


def test_a_runs_own_config_repeats_it_and_an_interrupted_run_resumes(data, tmp_path, monkeypatch):
    training = {"epochs": 2, "batches_per_epoch": 7, "optimiser": {"type": "Ranger", "sync_period": 3}}
    config = write_config(tmp_path / "c.yaml", training=training, dataset={"training": {"batch_size": 3}})
    whole = foveal.train(data, tmp_path / "whole", config=config, model="example")
    loss, calls = mesh_task.MeshTask.loss, iter(range(12))
    with monkeypatch.context() as patch:
        patch.setattr("foveal.training.loop.SAVE_EVERY", 0)
        patch.setattr(mesh_task.MeshTask, "loss", lambda *arguments: [next(calls), loss(*arguments)][1])
        with pytest.raises(StopIteration):
            foveal.train(data, tmp_path / "broken", config=whole.path / "config.yaml")
    resumed = foveal.train(data, tmp_path / "broken", resume=True)
    assert (resumed.path / "model.onnx").read_bytes() == (whole.path / "model.onnx").read_bytes()


def test_a_configs_own_layers_edges_and_shared_colours_are_honoured(data, tmp_path):
    both = {
        **CLASSIFICATION,
        "config": {"classes": [*CLASSES, {"name": "round", "colours": [[255, 0, 0], [255, 0, 9]]}]},
    }
    with pytest.raises(FovealError, match="both 'ball' and 'round'"):
        foveal.train(data, tmp_path / "run", config=write_config(tmp_path / "c.yaml", both))
    structure = {
        "a": {
            "op": "DepthwiseSeparableGraphConvolution",
            "inputs": ["X", "G"],
            "options": {"units": 9, "activation": "selu"},
        },
        "output": {"op": "Dense", "inputs": ["a"], "options": {"units": "$output_dims", "activation": "sigmoid"}},
    }
    same = {
        "type": "VisualMesh",
        "config": PROJECTION | {"mesh": {"model": "XMGRID4", "max_distance": 3, "edge_type": "SAME"}},
    }
    training = {"epochs": 10, "learning_rate": {"type": "static", "value": "5e-2"}}
    config = write_config(
        tmp_path / "c.yaml", both, network={"structure": structure}, projection=same, training=training
    )
    frame = foveal.train(data, tmp_path / "run", config=config).model.predict(*first_frame(data))
    assert frame.neighbours.shape[1] == 4
    assert frame.neighbours.max() < len(frame.pixels)
    assert frame.probabilities[:, 1:].min(axis=1).max() > 0.6
    alone = frame.among([frame.contract.label.classes[1].name]).probabilities
    np.testing.assert_allclose(alone, frame.probabilities * [0, 1, 0], atol=1e-30)


@pytest.mark.parametrize("orientation", ["Ground", "Spotlight"])
def test_a_seeker_finds_the_balls(data, tmp_path, orientation):
    moved = {"position": {"mean": 0, "stddev": 0.2}} if orientation == "Spotlight" else None
    sections = {
        "orientation": {"type": orientation, "augmentations": moved},
        "dataset": {"training": {"batch_size": 1}},
    }
    config = write_config(tmp_path / "c.yaml", SEEKER, **sections)
    if orientation == "Spotlight":
        config.write_text(config.read_text().replace("RING6", "XYGRID6"))
    seeker = foveal.train(data, tmp_path / "run", config=config, epochs=14)
    assert (seeker.metrics["found"], seeker.metrics["false_finds"]) == (1, 0)
    assert "objects found 100.00%" in run("eval", seeker.path, data, "--config", config, "--curves", tmp_path).stdout
    (find,) = json.loads(run("predict", seeker.path, data / "testing/image0.jpg", "--json").stdout)["objects"]
    (target,) = yaml.safe_load((data / "testing/lens0.yaml").read_text())["seeker/targets"]
    np.testing.assert_allclose(find["position"], target, atol=0.06)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"Hoc": [[0, 0, -1, 0], [0, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 1]]}, "no node of the mesh is on screen"),
        ({"Hoc": np.eye(4).tolist()}, "height"),
        ({"fov": None}, "missing key `fov`"),
    ],
)
@pytest.mark.parametrize("split", ["training", "testing"])
def test_a_bad_lens_is_named_before_training_starts(data, tmp_path, split, change, cause):
    shutil.copytree(data, tmp_path / "data")
    lens = {key: value for key, value in (LENS | change).items() if value is not None}
    (tmp_path / "data" / split / "lens3.yaml").write_text(yaml.dump(lens))
    message = run("train", tmp_path / "data", "--out", tmp_path / "run", fails=True).stderr
    assert f"{split}/lens3.yaml: " in message
    assert cause in message
    assert not (tmp_path / "run").exists()


def test_frames_too_many_for_the_cache_train_the_same(data, tmp_path, monkeypatch):
    cached = foveal.train(data, tmp_path / "a", model="seeker", epochs=1)
    monkeypatch.setattr("foveal.data.frames.LARGEST_CACHE", 0)
    assert foveal.train(data, tmp_path / "b", model="seeker", epochs=1).metrics["test"] == cached.metrics["test"]


@pytest.mark.parametrize(
    "name", ["00", "00_webots", "01", "01_lab", "05_equidistant_distorted", "09", "28", "labelled"]
)
def test_published_networks_match_upstream_end_to_end(real_data, golden, name):
    root = real_data("visualmesh")
    about, expected = golden(f"frame_{name}")
    model = foveal.load(
        root / about["network"], **{key: about["mesh"][key] for key in ("intersections", "max_distance")}
    )
    frame = model.predict(root / about["image"], Camera(about["lens"], about["Hoc"]))
    classes = frame.probabilities[np.isin(frame.nodes, expected["node_id"])].argmax(1)
    assert (classes == expected["probabilities"][:-1].argmax(1)).mean() >= 0.995


def test_the_example_network_scores_as_documented_on_the_labelled_frame(real_data):
    example = real_data("visualmesh/example")
    options = "--config", example / "config.yaml", "--intersections", 6, "--max-distance", 5, "--json"
    scores = json.loads(run("eval", example / "model.yaml", example / "labelled", *options).stdout)
    assert scores["accuracy"] == pytest.approx(0.916, abs=0.002)
    assert list(scores["per_class"]) == ["ball", "goal", "line", "field", "environment"]


def test_a_label_in_the_settings_must_be_sound_and_agree_with_the_chosen_classes(trained, data, tmp_path):
    with pytest.raises(FovealError, match="other classes than those chosen"):
        foveal.train(data, tmp_path, config=trained.path / "config.yaml", classes=["ball"])
    frames = shutil.copytree(data / "testing", tmp_path / "frames")
    with pytest.raises(FovealError, match="label"):
        foveal.train(frames, tmp_path / "run", config={"mesh": {"radius": 0.1}, "label": None})
