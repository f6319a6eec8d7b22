"""Two real processes under torchrun, on loopback, beside one process alone."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from ball_frames import SEEKER, write_data

import foveal
from foveal.training.checkpoint import Checkpoint

# Meshes have no batch normalisation, and SGD hides no factor in a gradient, so these must match one process exactly.
EXACT = {"epochs": 1, "batch_size": 3, "optimiser": "sgd", "learning_rate": 0.01}
JOBS = {
    "pictures": (
        "pictures",
        {"model": "small", "size": 12, "epochs": 10, "batch_size": 15, "loss": "focal", "balance": "batch"},
    ),
    "mesh": ("frames", EXACT | {"model": "dilated-small", "balance": "batch"}),
    "seeker": ("targets", EXACT | {"model": "seeker"}),
    "dropout": ("drawings", {"model": "sketch", "size": 16, "epochs": 1, "batch_size": 4}),
}


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def job(request, tmp_path_factory, shapes, write_folders, write_doodles):
    if (device := request.param) == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    root = tmp_path_factory.mktemp("torchrun")
    write_folders(root / "pictures/train", *shapes(20))
    write_folders(root / "pictures/test", *shapes(10, seed=1))
    write_doodles(root / "drawings", ["circle", "cross"], 9)
    write_data(root / "frames", {"training": 6, "validation": 4})  # the last of these leaves a process with none
    write_data(root / "targets", {"training": 6, "validation": 2}, SEEKER)
    for lens in (root / "targets").glob("*/lens0.yaml"):
        lens.write_text(lens.read_text().replace("seeker/targets:", "seeker/targets:\n- [1.5, 0.1, 0.1]"))
    (root / "jobs.json").write_text(json.dumps(JOBS))

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    script = Path(__file__).parents[1] / "helpers/under_torchrun.py"
    loopback = socket.if_indextoname(1)
    ended = subprocess.run(
        [*torchrun, "--master-addr", "127.0.0.1", "--master-port", str(port), script, root, device],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback, "FOVEAL_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (root / "notes1.json").exists(), ended.stderr
    notes = [json.loads((root / f"notes{rank}.json").read_text()) for rank in range(2)]

    def alone(name, out, **options):
        return foveal.train(root / JOBS[name][0], out, config=JOBS[name][1], device="cpu", **options)

    return SimpleNamespace(runs=root / "runs", ended=ended, notes=notes, alone=alone, device=device)


def test_accuracy_matches_one_process(job, tmp_path):
    together = json.loads((job.runs / "pictures/metrics.json").read_text())
    assert together["accuracy"] >= 0.9
    assert together["accuracy"] == pytest.approx(job.alone("pictures", tmp_path).metrics["accuracy"], abs=0.07)


@pytest.mark.parametrize("name", ["mesh", "seeker"])
def test_losses_gradients_and_scores_count_across_the_processes(job, name, tmp_path):
    together, alone = Checkpoint.load(job.runs / name), Checkpoint.load(job.alone(name, tmp_path).path)
    torch.testing.assert_close(together.network, alone.network, rtol=0, atol=1e-5)
    assert together.progress.history == [pytest.approx(point, rel=1e-3) for point in alone.progress.history]


def test_an_epoch_is_shared_without_overlap(job):
    first, second = (notes["rows"] for notes in job.notes)
    assert len(first) + len(second) == len({*first, *second}) == 54
    assert min(len(first), len(second)) >= 24


def test_only_the_first_process_writes_and_speaks(job):
    assert job.notes[0]["written"] and not job.notes[1]["written"]
    assert job.ended.stdout.count("model: ") == 1
    assert job.ended.stderr.count("Training seeker") == 1 and "in 2 processes" in job.ended.stderr


def test_processes_that_differ_or_are_too_many_are_refused(job):
    for differing, crowded in (notes["errors"] for notes in job.notes):
        assert "differ in their data, settings or checkpoint" in differing and "raise batch_size" in crowded


def test_a_resumed_job_ends_as_an_unbroken_one(job):
    resumed, unbroken = (Checkpoint.load(job.runs / name) for name in ("resumed", "dropout"))
    torch.testing.assert_close(resumed.network, unbroken.network, rtol=0, atol=0.05 * (job.device == "cuda"))


def test_a_killed_process_ends_the_job_and_its_checkpoint_resumes(job):
    assert job.ended.returncode != 0 and "SIGKILL" in job.ended.stderr
    assert job.device == "cuda" or "Error: lost touch with another process" in job.ended.stderr
    assert Checkpoint.load(job.runs / "killed").progress.step in (2, 3)
    assert job.alone("pictures", job.runs / "killed", resume=True).metrics["accuracy"] >= 0.9
