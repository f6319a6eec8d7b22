"""A tiny Visual Mesh data set."""

import numpy as np
import yaml
from PIL import Image, ImageDraw

HOC = [[0.8, 0, 0.6, 0], [0, 1, 0, 0], [-0.6, 0, 0.8, 1.0], [0, 0, 0, 1]]
LENS = {"projection": "RECTILINEAR", "focal_length": 100, "centre": [0, 0], "k": [0, 0], "fov": 1.6, "Hoc": HOC}
PROJECTION = {"mesh": {"model": "RING6", "max_distance": 3}, "geometry": {"radius": 0.12, "intersections": 3}}
CLASSES = [{"name": "field", "colours": [[0, 255, 0]]}, {"name": "ball", "colours": [[255, 0, 0], [255, 0, 9]]}]
CLASSIFICATION = {"type": "Classification", "config": {"classes": CLASSES}}
SEEKER = {"type": "Seeker", "config": {"scale": 2}}


def write_config(path, label=CLASSIFICATION, **sections):
    path.write_text(yaml.dump({"label": label, "projection": {"type": "VisualMesh", "config": PROJECTION}, **sections}))
    return path


def write_frames(folder, count, seed=0):
    """An orange ball on noisy green."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    for i in range(count):
        target = np.array([rng.uniform(0.9, 1.8), rng.uniform(-0.4, 0.4), -0.88]) @ np.array(HOC)[:3, :3]
        centre, radius = (64, 48) - 100 * target[1:] / target[0], 12 / np.linalg.norm(target)
        image = Image.fromarray(rng.integers((0, 90, 0), (70, 160, 70), (96, 128, 3), np.uint8))
        mask = Image.new("RGBA", image.size, (0, 255, 0, 255))
        ImageDraw.Draw(image).circle(tuple(centre), radius, (240, 130, 30))
        ImageDraw.Draw(mask).circle(tuple(centre), radius, (255, 0, 9 * (i % 2), 255))
        mask.paste((1, 2, 3, 255), (0, 90, 10, 96))
        image.save(folder / f"image{i}.jpg", quality=95)
        mask.save(folder / f"mask{i}.png")
        targets = {"seeker/targets": [target.tolist()], "spotlight/targets": [target.tolist()]}
        (folder / f"lens{i}.yaml").write_text(yaml.dump(LENS | targets))


def write_data(root, counts, label=CLASSIFICATION):
    for seed, (name, count) in enumerate(counts.items()):
        write_frames(root / name, count, seed)
    write_config(root / "config.yaml", label)
    return root
