"""The plain baseline for GTSRB: what a competent torch user writes in an afternoon, without foveal.

Usage: python bench/plain_signs.py DATA small|large OUT.onnx, where DATA is in the official layout.
"""

import csv
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

RECIPES = {"small": ((16, 32, 64), 8), "large": ((32, 64, 128), 15)}
SIZE, BATCH, CLASSES = 32, 128, 43
BFLOAT16 = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))  # emulated, it is slower


def prepare(path: Path) -> np.ndarray:
    grey = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2GRAY)
    x = cv2.resize(grey, (SIZE, SIZE), interpolation=cv2.INTER_AREA) / np.float32(255)
    detail = x - cv2.GaussianBlur(x, (9, 9), 2)
    spread = np.sqrt(cv2.GaussianBlur(detail * detail, (9, 9), 2))
    return detail / np.maximum(spread, max(spread.mean(), 1e-4))


def read(tables: dict[Path, Path]) -> tuple[np.ndarray, torch.Tensor]:
    """`tables` maps each annotation file to the folder of its pictures."""
    images, labels = [], []
    for table, folder in tables.items():
        for row in csv.DictReader(table.read_text().splitlines(), delimiter=";"):
            images.append(prepare(folder / row["Filename"]))
            labels.append(int(row["ClassId"]))
    return np.stack(images), torch.tensor(labels)


def jittered(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    for image, (angle, scale, *shift) in zip(images, rng.uniform(-1, 1, (len(images), 4)).tolist(), strict=True):
        matrix = cv2.getRotationMatrix2D((15.5, 15.5), 12 * angle, 1 + 0.12 * scale)
        matrix[:, 2] += 2 * np.array(shift)
        image[:] = cv2.warpAffine(image, matrix, (SIZE, SIZE), borderMode=cv2.BORDER_REPLICATE)
    return images


def network(a: int, b: int, c: int) -> nn.Module:
    layers: list[nn.Module] = []
    for index, (before, after) in enumerate([(1, a), (a, b), (b, b), (b, c), (c, c)]):
        layers += [nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
        layers += [nn.MaxPool2d(2)] * (index % 2 == 0)
    head = [nn.Flatten(), nn.Dropout(0.2), nn.Linear(c * (SIZE // 8) ** 2, CLASSES)]
    return nn.Sequential(*layers, *head).to(memory_format=torch.channels_last)


def logits(model: nn.Module, images: np.ndarray) -> torch.Tensor:
    with torch.autocast("cpu", torch.bfloat16, enabled=BFLOAT16):
        return model(torch.from_numpy(images[..., None]).permute(0, 3, 1, 2)).float()


def main(data: Path, recipe: str, out: str) -> None:
    torch.manual_seed(0)
    rng, (widths, epochs) = np.random.default_rng(0), RECIPES[recipe]
    images, labels = read({table: table.parent for table in sorted(data.glob("Final_Training/Images/*/GT-*.csv"))})
    model = network(*widths)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=epochs * -(-len(labels) // BATCH))
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).split(BATCH):
            output = logits(model, jittered(images[rows.numpy()], rng))
            optimiser.zero_grad()
            nn.functional.cross_entropy(output, labels[rows], label_smoothing=0.1).backward()
            optimiser.step()
            schedule.step()

    images, labels = read({data / "GT-final_test.csv": data / "Final_Test/Images"})
    model.eval()
    with torch.no_grad():
        guesses = torch.cat([logits(model, images[i : i + BATCH]).argmax(1) for i in range(0, len(images), BATCH)])
    print(f"test: accuracy {(guesses == labels).float().mean():.2%}")
    example = (torch.zeros(1, 1, SIZE, SIZE),)
    torch.onnx.export(model, example, out, input_names=["x"], dynamic_axes={"x": {0: "N"}}, dynamo=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:4])
