"""Nothing is lost to a kill, Ctrl-C, a full disk or another run. Each command here is a real process."""

import multiprocessing
import random
import shutil
import signal
from itertools import count
from types import SimpleNamespace

import pytest
from training_parts import interrupted

import foveal
from foveal import FovealError
from foveal.training import pipeline, run

FILES = ["checkpoint.safetensors", "config.yaml", "metrics.json", "model.onnx", "report.html"]
TINY = "{model: small, size: 8, epochs: 2, batch_size: 8}"

# Signals come after so much processor time, so that a busy machine does not move them all to the start.
CHILD = """
import os, resource, signal, sys
from foveal.cli import main
from foveal.training import loop

os.chdir(folder)
os.environ["FOVEAL_CACHE"] = "cache"
sys.stdout = sys.stderr = open("log", "a", buffering=1)
sys.addaudithook(lambda event, _: event.startswith("socket.") and sys.exit(event))
loop.SAVE_EVERY = 0
if room:
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGPROF, lambda *_: os.kill(os.getpid(), sent))
signal.setitimer(signal.ITIMER_PROF, after)
try:
    main(arguments)
finally:
    left = signal.setitimer(signal.ITIMER_PROF, 0)[0]
    print(after - left)
"""


@pytest.fixture(scope="module")
def trainer(tmp_path_factory, shapes, write_folders):
    """`start` forks `foveal train` from a process that has imported torch. `model` is what an unbroken run gives."""
    root = tmp_path_factory.mktemp("unbroken")
    data = write_folders(root / "data", *shapes(8))
    (root / "tiny.yaml").write_text(TINY)
    context = multiprocessing.get_context("forkserver")
    modules = ["api", "cli", "report.model_report", "runtime.pictures", "training.pictures", "training.pipeline"]
    context.set_forkserver_preload(["pytest", "onnxruntime", "torch.onnx", *(f"foveal.{name}" for name in modules)])

    def start(folder, *options, sent=signal.SIGKILL, after=1000, room=None):
        folder.mkdir(exist_ok=True)
        arguments = ["train", str(data), "--config", str(root / "tiny.yaml"), "--device", "cpu", *options]
        names = {"folder": folder, "arguments": arguments, "sent": sent, "after": after, "room": room}
        (process := context.Process(target=exec, args=(CHILD, names), daemon=True)).start()
        return process

    def train(folder, *options, **mishap):
        return status(start(folder, "--out", "run", *options, **mishap))

    assert train(root) == 0, (root / "log").read_text()
    seconds, model = float((root / "log").read_text().split()[-1]), (root / "run/model.onnx").read_bytes()
    return SimpleNamespace(start=start, train=train, seconds=seconds, model=model, run=root / "run")


def status(process):
    process.join(120)
    return process.exitcode


def assert_whole(folder, trainer, name="run"):
    assert "Traceback" not in (folder / "log").read_text()
    assert sorted(path.name for path in (folder / name).iterdir()) == FILES
    assert (folder / name / "model.onnx").read_bytes() == trainer.model
    assert not list(folder.glob("cache/*/*.*"))


@pytest.mark.parametrize(("sent", "times"), [(signal.SIGKILL, 20), (signal.SIGINT, 3)], ids=["kill", "ctrl-c"])
def test_a_run_stopped_at_random_moments_ends_as_an_unbroken_one(trainer, tmp_path, sent, times):
    moments, stops = random.Random(0), 0
    for folder in (tmp_path / str(number) for number in count()):
        while code := trainer.train(folder, "--resume", sent=sent, after=moments.uniform(0.001, 0.8 * trainer.seconds)):
            assert code == (-sent if sent == signal.SIGKILL else 1), (folder / "log").read_text()
            if (stops := stops + 1) >= times:
                assert trainer.train(folder, "--resume") == 0
                break
        assert_whole(folder, trainer)
        if stops >= times:
            break


def test_a_full_disk_is_named_and_the_run_goes_on_afterwards(trainer, tmp_path):
    weights = (trainer.run / FILES[0]).stat().st_size  # later checkpoints hold the optimiser's state too
    for room, place in ((2000, "cache"), (weights // 2, FILES[0]), (weights + 50_000, FILES[0])):
        assert trainer.train(tmp_path, "--resume", room=room) == 1
        assert (tmp_path / "log").read_text().splitlines()[-2].endswith(f"{place}: File too large")
    assert "--out run --resume" in (tmp_path / "log").read_text()
    assert trainer.train(tmp_path, "--resume") == 0
    assert_whole(tmp_path, trainer)


def test_overwriting_on_a_full_disk_keeps_the_earlier_run(trainer, tmp_path):
    shutil.copytree(trainer.run, tmp_path / "run")
    assert trainer.train(tmp_path, "--overwrite", "--seed", "1", room=100_000) == 1
    assert_whole(tmp_path, trainer)


def test_runs_that_start_together_share_the_cache_and_get_a_folder_each(trainer, tmp_path):
    assert [status(process) for process in [trainer.start(tmp_path), trainer.start(tmp_path)]] == [0, 0]
    assert_whole(tmp_path, trainer, "runs/data")
    assert_whole(tmp_path, trainer, "runs/data-2")


def test_a_run_that_finishes_while_the_data_is_read_is_not_overwritten(trainer, shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "say", lambda _: shutil.copytree(trainer.run, tmp_path, dirs_exist_ok=True))
    with pytest.raises(FovealError, match="already has"):
        foveal.train(shapes(4), tmp_path, epochs=1)
    assert (tmp_path / "model.onnx").read_bytes() == trainer.model


def test_a_config_of_the_users_own_is_never_overwritten(shapes, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(FovealError, match=r"not a run folder.*config\.yaml"):
        foveal.train(shapes(4), tmp_path, overwrite=True)
    (tmp_path / "model.onnx").write_text("an earlier export")
    with pytest.raises(FovealError, match=r"no run wrote .*config\.yaml"):
        foveal.train(shapes(4), tmp_path, overwrite=True)
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_a_run_among_its_own_data_resumes_with_numbered_classes(shapes, write_folders, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_folders(tmp_path, shapes(4)[0], [0, 1] * 6))
    config = {"model": "small", "size": 8, "epochs": 1, "mirror": {0: 0}}
    with interrupted(step=0):
        foveal.train(".", config=config)
    run.trainable(folder := tmp_path / "runs" / tmp_path.name)
    assert "is unfinished" in capsys.readouterr().err
    assert foveal.train(".", folder, config=config, resume=True).model.labels == ["0", "1"]


def test_dropout_draws_the_same_after_resuming(write_doodles, tmp_path):
    data = write_doodles(tmp_path / "data", ["circle", "cross"], 9)
    config = {"model": "sketch", "size": 16, "epochs": 1, "batch_size": 4}
    unbroken = foveal.train(data, tmp_path / "a", config=config, device="cpu").model.session.content
    with interrupted(step=2):
        foveal.train(data, tmp_path / "b", config=config, device="cpu")
    assert foveal.train(data, tmp_path / "b", resume=True, device="cpu").model.session.content == unbroken


@pytest.mark.parametrize("form", ["pictures", "drawings", "arrays"])
def test_resuming_takes_moved_samples_but_not_changed_ones(shapes, write_folders, write_doodles, tmp_path, form):
    def data(name, seed):
        if form == "drawings":
            return write_doodles(tmp_path / name, ["circle", "cross"], 4, seed)
        images, labels = shapes(3)
        images[0, 0, 0, 0] ^= seed
        return write_folders(tmp_path / name, images, labels) if form == "pictures" else (images, labels)

    with interrupted(step=0):
        foveal.train(data("first", 0), tmp_path / "run", epochs=1, effort="quick", config={"size": 16})
    with pytest.raises(FovealError, match="have changed since"):
        foveal.train(data("first", 1), tmp_path / "run", resume=True)
    with interrupted(step=1):
        foveal.train(data("moved", 0), tmp_path / "run", resume=True)
