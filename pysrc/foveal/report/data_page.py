"""The page that `foveal inspect` writes. Samples pass through the task's own feeder, so it shows what training sees."""

from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foveal.data.dataset import Dataset, Rows, Samples, Split
from foveal.data.frames import Decoding, Frames
from foveal.data.pictures import PictureFiles, PictureList, Pictures
from foveal.data.sketches.store import DrawingStore
from foveal.data.survey import Survey
from foveal.errors import FovealError
from foveal.kernels.mesh import Viewfinder
from foveal.mesh.config import Flavours
from foveal.mesh.frames import LabelledFrame
from foveal.mesh.geometry import Meshes
from foveal.mesh.labels import Palette, Seeker, nearest_codes
from foveal.mesh.overlay import class_colours, draw_nodes, offset_colours
from foveal.report.mesh_sections import legend, node_colours
from foveal.report.page import write_page
from foveal.report.thumbnails import FRAME_SIDE, Shown, data_uri, sample_at, short_name, thumbnail
from foveal.training.task import AnyTask

FEWEST_SAMPLES, MOST_SAMPLES = 12, 60
AUGMENTATIONS = 4
FRAMES = 6
FAINT = (255, 255, 255, 90)  # a node with nothing to learn


def write_data_page(survey: Survey, task: AnyTask | None, path: Path) -> None:
    """Without a `task` there is nothing readable to show, or for a mesh no config.yaml to say how."""
    dataset, sections = survey.readable, dict[str, Any]()
    if task:
        split = next(iter(dataset.splits.values()))
        sections = (
            _frames(dataset, split, task) if dataset.kind == "mesh" else {"samples": _samples(dataset, split, task)}
        )
    write_page(
        "inspect.html",
        path,
        name=dataset.path.resolve().name if dataset.path else "Data",
        summary=survey.summary,
        missing_test=dataset.missing_test,
        short=lambda name: short_name(name, dataset),
        **sections,
    )


def _spread(items: NDArray[Any], count: int) -> NDArray[Any]:
    return items[np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def _chosen_rows(split: Split) -> Rows:
    """As many of each class, at random, from as many classes as fit."""
    labels, rng = split.labels[split.rows], np.random.default_rng(0)
    classes = _spread(np.unique(labels), MOST_SAMPLES)
    each = -(-FEWEST_SAMPLES // len(classes))
    return np.concatenate([rng.permutation(split.rows[labels == label])[:each] for label in classes])


def _samples(dataset: Dataset, split: Split, task: AnyTask) -> list[dict[str, Any]]:
    rows = _chosen_rows(split)
    few: Samples  # a store of their own, or the feeder would first decode the whole split
    if isinstance(split.samples, DrawingStore):
        few = DrawingStore(split.samples.take(rows))
    elif isinstance(split.samples, PictureFiles) and split.samples.boxes is None:
        few = PictureFiles([split.samples.name(row) for row in rows.tolist()])
    else:
        few = PictureList([cast(Pictures, split.samples).picture(row) for row in rows.tolist()])
    places = np.arange(len(rows))
    feed = task.previewer(Split(few, split.labels[rows], places))
    # The first channel is luma or ink. Any others are colour, unless augmentation has dropped that.
    plain, *augmented = (feed(places, epoch).inputs[0].float().numpy() for epoch in (None, *range(AUGMENTATIONS)))
    return [
        {
            "label": dataset.classes.labels[split.labels[row]],
            "name": split.samples.name(row),
            "pictures": [
                thumbnail(sample_at(few, i), 96),
                _stretched(plain[i, :1]),
                *(_stretched(batch[i, -3:] if np.any(batch[i, 1:]) else batch[i, :1]) for batch in augmented),
            ],
        }
        for i, row in enumerate(rows.tolist())
    ]


def _stretched(planes: NDArray[np.float32]) -> str:
    """A network's input [1 or 3, H, W], with its range spread from black to white."""
    low, high = np.quantile(planes, [0.005, 0.995])
    levels = ((planes - low) * (255 / (high - low or 1))).clip(0, 255).round().astype(np.uint8)
    return data_uri(Image.fromarray(levels[0] if len(levels) == 1 else np.dstack(list(levels))))


def _frames(dataset: Dataset, split: Split, task: AnyTask) -> dict[str, Any]:
    flavours = task.recipe.flavours(augmented=False)
    decoding, shown = Decoding(cast(Frames, split.samples).sources, flavours), []
    meshes = Meshes(flavours.spec)
    for row in _spread(split.rows, FRAMES).tolist():
        frame = decoding[row]
        try:
            picture, caption = _with_nodes(frame, flavours, meshes)
        except FovealError as error:  # a wrong pose is just what this page is for
            picture, caption = frame.image, str(error)
        shown.append(Shown(f"{caption}: {short_name(frame.name, dataset)}", thumbnail(picture, FRAME_SIDE)))
    is_seeker = isinstance(flavours.label, Seeker)
    return {"frames": shown, "legend": {} if is_seeker else legend(task.classes.labels, class_colours(flavours.label))}


def _with_nodes(frame: LabelledFrame, flavours: Flavours, meshes: Meshes) -> tuple[Any, str]:
    spec, label, orientation, _ = flavours
    camera = orientation.pose(frame.camera, frame.size, frame.spotlights, np.random.default_rng(0))
    if camera is None:
        raise FovealError("no spotlight target")
    view = Viewfinder().look(meshes.near(camera.height), camera.lens.values(frame.size), camera.Hoc, spec.edge_type)
    if isinstance(label, Seeker):
        offsets = label.candidates(view.rays, label.visible(frame.targets, camera, frame.size), spec, camera.height)
        colours = offset_colours(offsets[np.arange(len(offsets)), np.square(offsets).sum(axis=2).argmin(axis=1)])
    else:
        assert frame.codes is not None
        colours = node_colours(Palette(label).membership[nearest_codes(frame.codes, view.pixels)], class_colours(label))
    colours[colours[:, 3] == 0] = FAINT
    return draw_nodes(frame.image, view.pixels, view.neighbours, colours), f"{len(view.nodes):,} nodes"
