"""Training on a GPU: samples a second beside the usual ways of feeding the same network, then whole GTSRB runs.

The peers launch each step from Python, in bfloat16 and channels last, under torch's fused AdamW. They augment less than
foveal does. Data comes from FOVEAL_DATA; noise stands in for a set that is not there.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from unittest import mock

import cv2
import kornia.augmentation as augment
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, RandomSampler

from foveal import Drawings
from foveal.data import formats
from foveal.data.pictures import rgb_at
from foveal.nn.pixels import Features
from foveal.training import devices, feeding, loop, pipeline, replay, steps
from foveal.training.recipe import Choices

GOALS = {"DataLoader": 3, "kornia": 2}  # foveal's samples a second, as a multiple of each peer's
ROOT = Path(os.environ.get("FOVEAL_DATA", "data"))


def noise(name):
    rng = np.random.default_rng(0)
    if name == "gtsrb":
        return rng.integers(0, 256, (39_209, 32, 32, 3), np.uint8), np.arange(39_209) % 43
    drawings = 338 * 500  # random walks, with about the points and the ink of Quick, Draw!'s
    points = rng.normal(0, 1, (drawings, 45, 2)).cumsum(1).astype(np.float32).reshape(-1, 2)
    return Drawings(points, np.arange(5 * drawings + 1) * 9, np.arange(drawings + 1) * 5), np.arange(drawings) % 338


def default_task(dataset):
    request = pipeline.Request(dataset.path, None, None, {}, None, None, False, False)
    task = pipeline.new_task(request, dataset, {}, Choices())
    task.prepare(dataset.splits["train"])
    return task


def foveal_steps(task, train, device):
    """The loop's own steps, for as long as they are wanted."""
    with replay.own_stream(device):
        task.network.to(device)
        stepper = steps.Stepper(task, device, endless := 10**9)
        orders = loop._orders(task, train, range(endless), loop._steps_per_epoch(task, train))
        with closing(feeding.batches(task, train, orders, device)) as batches:
            for step, batch in enumerate(batches):
                yield stepper(batch, step)


def streamed_steps(*arguments):
    with mock.patch.object(devices, "room_for_data", return_value=0):
        yield from foveal_steps(*arguments)


def launched_steps(*arguments):
    with mock.patch.object(steps, "can_replay", return_value=False):
        yield from foveal_steps(*arguments)


def plain_steps(task, batches, device):
    network = task.network.to(device)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    for inputs, target in batches:
        inputs = inputs.to(device, non_blocking=True, memory_format=torch.channels_last)
        with torch.autocast(device.type, torch.bfloat16):
            loss = nn.functional.cross_entropy(
                network(inputs), target.to(device, non_blocking=True), label_smoothing=0.1
            )
        optimiser.zero_grad()
        loss.backward()
        yield optimiser.step()


class OneByOne(torch.utils.data.Dataset):
    """Each sample on its own, with OpenCV."""

    def __init__(self, task, train):
        self.train, self.size, self.is_picture = train, task.recipe.size, task.kind == "picture"
        self.samples = rgb_at(train.samples, self.size) if self.is_picture else train.samples.drawings

    def __len__(self):
        return len(self.train)

    def __getitem__(self, index):
        row, (angle, scale, gain, *shift) = self.train.rows[index], np.random.uniform(-1, 1, 5)
        matrix = cv2.getRotationMatrix2D((self.size / 2, self.size / 2), 12 * angle, 1 + 0.12 * scale)
        matrix[:, 2] += 2 * np.array(shift)
        pixels = self.picture(row, matrix, 1 + 0.3 * gain) if self.is_picture else self.drawing(row, matrix)
        return torch.from_numpy(pixels).permute(2, 0, 1), int(self.train.labels[row])

    def picture(self, row, matrix, gain):
        rgb = cv2.warpAffine(self.samples[row], matrix, (self.size,) * 2, borderMode=cv2.BORDER_REPLICATE)
        rgb = rgb * np.float32(gain / 255)
        detail = (luma := cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)) - cv2.GaussianBlur(luma, (9, 9), 2)
        spread = np.sqrt(cv2.GaussianBlur(detail * detail, (9, 9), 2))
        return np.dstack([detail / np.maximum(spread, max(spread.mean(), 1e-4)), rgb])

    def drawing(self, row, matrix):
        starts = self.samples.stroke_starts[self.samples.drawing_starts[row] : self.samples.drawing_starts[row + 1] + 1]
        points = self.samples.points[starts[0] : starts[-1]]
        points = (points := points - points.min(0)) * ((self.size - 1) / max(points.max(), 1e-6))
        lines = np.split(((points @ matrix[:, :2].T + matrix[:, 2]) * 16).astype(np.int32), starts[1:-1] - starts[0])
        bitmap = cv2.polylines(np.zeros((self.size,) * 2, np.uint8), lines, False, 255, 2, cv2.LINE_AA, shift=4)
        return bitmap[..., None] * np.float32(1 / 255)


def loader_steps(task, train, device):
    cv2.setNumThreads(0)
    samples = OneByOne(task, train)
    sampler, pinned = RandomSampler(samples, num_samples=10**9), device.type == "cuda"
    loader = DataLoader(
        samples, task.recipe.batch_size, sampler=sampler, num_workers=options.workers, pin_memory=pinned
    )
    yield from plain_steps(task, loader, device)


def kornia_steps(task, train, device):
    """Everything stays on the device. kornia cannot rasterise, so it is given finished bitmaps."""
    size, change = task.recipe.size, augment.RandomAffine(12, (0.08, 0.08), (0.88, 1.12), padding_mode="border", p=1)
    if task.kind == "picture":
        pixels = rgb_at(train.samples, size)[train.rows]
        change = nn.Sequential(change, augment.ColorJiggle(0.3, 0.3), Features(size, task.recipe.features))
    else:
        pixels = task.view.rasterize(train.samples.drawings, indices=train.rows)[..., None]
    pixels, labels = torch.from_numpy(pixels).to(device), torch.from_numpy(train.labels[train.rows]).long().to(device)
    change = change.to(device)
    batches = (
        (change(pixels[rows].permute(0, 3, 1, 2) / 255), labels[rows])
        for _ in count()
        for rows in torch.randperm(len(labels), device=device).split(task.recipe.batch_size)[:-1]
    )
    yield from plain_steps(task, batches, device)


def steps_per_second(taking, device):
    def rate():
        start = time.perf_counter()
        taken = next(n for n, _ in enumerate(taking, 1) if time.perf_counter() - start > options.seconds)
        torch.get_device_module(device).synchronize()
        return taken / (time.perf_counter() - start)

    with closing(taking):
        next(taking)
        return max(rate(), rate())  # the first of them pays for starting up


def race(name, device):
    is_real = (ROOT / name).exists()
    dataset = formats.read(ROOT / name if is_real else noise(name))
    contenders = {"foveal": foveal_steps, "foveal without CUDA graphs": launched_steps}
    if dataset.kind != "mesh":
        contenders |= {"foveal fed by the CPU": streamed_steps, "DataLoader": loader_steps, "kornia": kornia_steps}
    rates = {}
    for contender, take_steps in contenders.items():
        task = default_task(dataset)
        rates[contender] = steps_per_second(take_steps(task, dataset.splits["train"], device), device)
        what = f"{name if is_real else f'noise like {name}'}, {task.recipe.model}, batch {task.recipe.batch_size}"
        figures = f"{rates[contender] * task.recipe.batch_size:,.0f} | {rates['foveal'] / rates[contender]:.2f}"
        print(f"| {what} | {contender} | {figures} | {GOALS.get(contender, '')} |")


def whole_run(effort, device):
    """In a process of its own, so that the time includes starting the GPU's libraries."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "foveal", "train", ROOT / "gtsrb", "--out", out, "--effort", effort]
        start = time.perf_counter()
        subprocess.run([*command, "--device", str(device)], check=True, stdout=subprocess.DEVNULL)
        seconds, metrics = time.perf_counter() - start, json.loads(Path(out, "metrics.json").read_text())
    print(f"gtsrb, {effort}: {metrics['accuracy']:.2%} on the test split in {metrics['training_seconds']:.1f} s")
    print(f"  of training, and {seconds:.1f} s in all. The goal is 99.5% in 10 s of training.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=2, help="of each of a contender's two timings")
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--efforts", nargs="*", default=["standard", "best"], help="of the whole runs")
    options = parser.parse_args()
    chosen = devices.choose_device(options.device)
    print(torch.cuda.get_device_name(chosen) if chosen.type == "cuda" else "CPU", "with torch", torch.__version__)
    print("| work | contender | samples a second | foveal's multiple | goal |\n| --- | --- | --- | --- | --- |")
    for data in ("gtsrb", "quickdraw", "camvid") if (ROOT / "camvid").exists() else ("gtsrb", "quickdraw"):
        race(data, chosen)
    if not (ROOT / "gtsrb").exists():
        print("There is no gtsrb under FOVEAL_DATA, so accuracy was not measured.")
    for level in options.efforts if (ROOT / "gtsrb").exists() else ():
        whole_run(level, chosen)
