"""The plain baseline for a mesh: the Visual Mesh's example network and loss in eager torch, read to export.

    python bench/plain_camvid.py $FOVEAL_DATA/camvid model.onnx

torch has no mesh operator, so foveal's kernels find and sample each frame's nodes, once.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import yaml
from PIL import Image
from torch import nn

from foveal.kernels.mesh import Viewfinder, sample
from foveal.mesh import Camera, Meshes, MeshSpec

WIDTHS = [16] * 6 + [8] * 6
EPOCHS, BATCH, PEAK_RATE = 20, 4, 3e-3


class ExampleNetwork(nn.Module):
    """Gives logits. `table` [N, 7] lists each node and then its neighbours."""

    def __init__(self, classes):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(7 * a, b) for a, b in zip([3, *WIDTHS], [*WIDTHS, classes], strict=True))
        for layer in self.layers:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
            nn.init.zeros_(layer.bias)

    def forward(self, x, table):
        for layer in self.layers:
            x = layer(x.index_select(0, table.flatten()).view(-1, layer.in_features))
            x = x if layer is self.layers[-1] else torch.selu(x)
        return x


def balanced_focal_loss(logits, labels):
    labelled = labels >= 0
    log_p, y = logits[labelled].log_softmax(1), nn.functional.one_hot(labels[labelled], logits.shape[1]).bool()
    counts = y.sum(0)
    weights = torch.where(counts > 0, counts.max() / counts, 0)
    log_right = torch.where(y, log_p, (1 - log_p.exp()).clamp_min(1e-7).log())
    return (weights * (1 - log_right.exp()) ** 2 * -log_right).sum(1).mean()


def read(folder, classes, meshes):
    for path in sorted(folder.glob("image*.jpg")):
        camera = Camera.read(folder / f"lens{path.stem[5:]}.yaml")
        image, mask = Image.open(path), np.asarray(Image.open(folder / f"mask{path.stem[5:]}.png").convert("RGBA"))
        view = Viewfinder().look(meshes.at(camera.height), camera.lens.values(image.size), camera.Hoc)
        x, y = np.rint(view.pixels).astype(int).T
        colours, labels = mask[y, x], np.full(len(x) + 1, -1)
        for index, entry in enumerate(classes):
            for colour in entry["colours"]:
                labels[:-1][(colours[:, :3] == colour).all(1) & (colours[:, 3] > 0)] = index
        table = np.column_stack([np.arange(len(labels)), view.neighbours])
        yield tuple(map(torch.from_numpy, (sample(np.asarray(image), view.pixels), table, labels)))


def join(frames):
    features, tables, labels = zip(*frames, strict=True)
    starts = np.cumsum([0, *map(len, tables)])
    return torch.cat(features), torch.cat([table + starts[i] for i, table in enumerate(tables)]), torch.cat(labels)


def main(root, out):
    config = yaml.safe_load((root / "config.yaml").read_text())
    classes, projection = config["label"]["config"]["classes"], config["projection"]["config"]
    meshes = Meshes(MeshSpec(**projection["mesh"], **projection["geometry"]))
    frames = list(read(root / "training", classes, meshes))

    torch.manual_seed(0)
    network = ExampleNetwork(len(classes))
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, PEAK_RATE, EPOCHS * -(-len(frames) // BATCH))
    for _ in range(EPOCHS):
        for chosen in torch.randperm(len(frames)).split(BATCH):
            features, table, labels = join([frames[i] for i in chosen])
            optimiser.zero_grad()
            balanced_focal_loss(network(features, table), labels).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)  # a batch's rarest class can weigh thousands
            optimiser.step()
            schedule.step()

    confusion = torch.zeros(len(classes) ** 2)
    with torch.no_grad():
        for features, table, labels in read(root / "testing", classes, meshes):
            pairs = labels * len(classes) + network(features, table).argmax(1)
            confusion += torch.bincount(pairs[labels >= 0], minlength=len(confusion))
    confusion = confusion.view(len(classes), -1)
    iou = confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())
    axes = {"x": {0: "nodes"}, "table": {0: "nodes"}}
    torch.onnx.export(network, (features, table), out, input_names=list(axes), dynamic_axes=axes, dynamo=False)
    print(f"mean IoU {iou.mean():.3f}; by class {iou.numpy().round(3)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
