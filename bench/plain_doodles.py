"""The plain baseline for Quick, Draw!: what a competent torch user writes in an afternoon, without foveal.

Usage: python bench/plain_doodles.py DATA OUT.onnx, where DATA has train/ and test/ folders of simplified ndjson.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import orjson
import torch
from torch import nn

SIZE, EPOCHS, BATCH = 32, 2, 128
SUBPIXEL_BITS = 4
BFLOAT16 = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))  # emulated, it is slower


def draw(drawing: list[list[list[int]]]) -> np.ndarray:
    canvas = np.zeros((SIZE, SIZE), np.uint8)
    scale = SIZE / 304 * 2**SUBPIXEL_BITS
    strokes = [np.array(stroke[:2]).T for stroke in drawing]
    shift = (256 - np.max([stroke.max(0) for stroke in strokes], 0)) / 2 + 24
    lines = [((stroke + shift) * scale).astype(np.int32) for stroke in strokes]
    return cv2.polylines(canvas, lines, False, 255, 1, cv2.LINE_AA, SUBPIXEL_BITS)


def read(folder: Path) -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = [], []
    for label, path in enumerate(sorted(folder.glob("*.ndjson"))):
        for line in path.read_bytes().splitlines():
            images.append(draw(orjson.loads(line)["drawing"]))
            labels.append(label)
    return torch.from_numpy(np.stack(images))[:, None], torch.tensor(labels)


def network(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    widths = [1, 32, 64, 128, 128, 256]
    for index in range(5):
        before, after = widths[index : index + 2]
        layers += [nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
        if index % 2 == 0:
            layers.append(nn.MaxPool2d(2))
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(widths[-1], classes)]
    return nn.Sequential(*layers, *head).to(memory_format=torch.channels_last)


def logits(model: nn.Module, images: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cpu", torch.bfloat16, enabled=BFLOAT16):
        return model((images / 255).contiguous(memory_format=torch.channels_last)).float()


def main(data: Path, out: str) -> None:
    torch.manual_seed(0)
    images, labels = read(data / "train")
    model = network(int(labels.max()) + 1)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=EPOCHS * -(-len(labels) // BATCH))
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(labels)).split(BATCH):
            loss = nn.functional.cross_entropy(logits(model, images[batch]), labels[batch], label_smoothing=0.1)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()

    images, labels = read(data / "test")
    model.eval()
    with torch.no_grad():
        guesses = torch.cat([logits(model, batch).argmax(1) for batch in images.split(512)])
    print(f"top-1 {(guesses == labels).float().mean():.4f}")
    torch.onnx.export(model, (images[:1] / 255,), out, input_names=["x"], dynamic_axes={"x": {0: "N"}}, dynamo=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
