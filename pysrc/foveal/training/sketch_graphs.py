"""The ONNX files of a sketch model, for pictures and for points, and the samples that check each."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper
from torch import Tensor, nn

from foveal import kernels
from foveal.classes import Classes
from foveal.drawings import Drawings
from foveal.nn import recurrent, sketch_inputs
from foveal.runtime.session import Feeds
from foveal.runtime.sketches import SketchInput
from foveal.training.export import to_onnx
from foveal.training.task import Examples, Graph

type Checks = Iterator[tuple[Feeds, NDArray[Any]]]
type Maker = Callable[[nn.Module, nn.Module, SketchInput, Classes, Examples], Graph]

IMAGE = "uint8 [N,H,W,C]: grey or RGB, with or without alpha, of any size. The graph finds the ink and crops to it"
ROWS = (
    "an image of [N,1,size*size,1] is taken as the network's own bitmaps, row after row; a second channel adds 256ths"
)
POINTS = "float32 [N,T,3]: x and y in any coordinates, then 0 at a stroke's first point, 1 within it, -1 for padding"
BLANK = "a blank drawing gives all zeros"


class _Traced(nn.Module):
    """A function for the tracer, with the modules that it calls."""

    def __init__(self, function: Callable[[Tensor], Tensor], *used: nn.Module) -> None:
        super().__init__()
        self.function, self.used = function, nn.ModuleList(used)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def _answer(network: nn.Module, bitmaps: Tensor) -> Tensor:
    return network(bitmaps[:, None]) * bitmaps.flatten(1).amax(1, keepdim=True).sign()


def from_image(folded: nn.Module, trained: nn.Module, view: SketchInput, classes: Classes, examples: Examples) -> Graph:
    """`folded` and `trained` both give probabilities. The first is exported, and checked against the second."""
    size, free = view.size, {0: "N", 1: "H", 2: "W", 3: "C"}
    pictures = (
        examples["image"] if "image" in examples else kernels.rasterize(_drawings(examples), 75, pen=2)[..., None]
    )

    def branch(name: str, function: Callable[[Tensor], Tensor], example: Tensor) -> onnx.GraphProto:
        graph = to_onnx(_Traced(function), {"image": (example, free)}, ("bitmaps", ["N", size, size])).graph
        del graph.input[:]  # so that "image" is the outer graph's
        return onnx.compose.add_prefix_graph(graph, f"{name}/")

    def from_rows(image: Tensor) -> Tensor:
        worth = torch.tensor([[1, 1 / 256, 0, 0]]) / 255  # on the left: 2,000 products of one term each take 0.2 ms
        return (worth[:, : image.shape[3]] @ image.transpose(2, 3).float()).reshape(-1, size, size)

    framing = branch(
        "frame", lambda image: sketch_inputs.frame_ink(image, size, view.pen, view.margin), torch.tensor(pictures[:2])
    )
    unrolling = branch("rows", from_rows, torch.zeros(2, 1, size * size, 2, dtype=torch.uint8))
    example = torch.zeros(2, size, size)
    model = to_onnx(
        _Traced(lambda bitmaps: _answer(folded, bitmaps), folded),
        {"bitmaps": (example, {0: "N"})},
        ("probabilities", ["N", len(classes)]),
    )
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, [*free.values()]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, size * size]), "row_sides"))
    choice = [
        helper.make_node("Shape", ["image"], ["sides"], start=1, end=3),
        helper.make_node("Equal", ["sides", "row_sides"], ["sides_match"]),
        helper.make_node("Split", ["sides_match"], ["is_one_high", "is_as_wide"], num_outputs=2),
        helper.make_node("And", ["is_one_high", "is_as_wide"], ["is_row"]),
        helper.make_node("If", ["is_row"], ["bitmaps"], then_branch=unrolling, else_branch=framing),
    ]
    for node in reversed(choice):
        model.graph.node.insert(0, node)

    def checks() -> Checks:
        in_alpha = np.pad(pictures[:2], [(0, 0), (3, 40), (21, 0), (3, 0)])
        for image in (pictures, 255 - pictures[:1].repeat(3, axis=3), in_alpha, np.zeros((1, 5, 4, 2), np.uint8)):
            expected = _answer(trained, torch.from_numpy(view.frame_ink(image))).numpy()
            yield {"image": image}, expected
            yield view.feeds(image), expected
        if "points" in examples:
            drawings = _drawings(examples)
            yield view.feeds(drawings), _answer(trained, torch.from_numpy(view.rasterize(drawings)) / 255).numpy()

    return Graph(model, classes, msgspec.to_builtins(view) | {"type": IMAGE, "rows": ROWS, "blank": BLANK}, checks())


def from_points(
    folded: nn.Module, trained: nn.Module, view: SketchInput, classes: Classes, examples: Examples
) -> Graph:
    def draw(points: Tensor) -> Tensor:
        return sketch_inputs.rasterize(points, view.size, view.pen, view.margin)

    # A model that learnt from pictures has no strokes to be checked on, so it gets a dot for each inked pixel.
    points = (
        examples["points"] if "points" in examples else kernels.sequences(_stippled(examples["image"]), offsets=False)
    )
    model = to_onnx(
        _Traced(lambda points: _answer(folded, draw(points)), folded),
        {"points": (torch.tensor(points[:2]), {0: "N", 1: "T"})},
        ("probabilities", ["N", len(classes)]),
    )

    def checks() -> Checks:
        for rows in _trials(points):
            # The kernel rounds to bytes, which a network can notice. So its bitmaps are checked apart from the answers.
            bitmaps = draw(torch.from_numpy(rows))
            agrees = np.abs(bitmaps.numpy() * 255 - view.rasterize(_drawings({"points": rows}))).max() < 0.6
            yield (
                {"points": rows},
                _answer(trained, bitmaps).numpy() if agrees else np.full((len(rows), len(classes)), np.inf),
            )
        yield {"points": _padding(1, 2)}, np.zeros((1, len(classes)))

    return Graph(model, classes, _points_contract(view), checks())


def from_sequences(
    folded: nn.Module, trained: nn.Module, view: SketchInput, classes: Classes, examples: Examples
) -> Graph:
    """For a recurrent network."""

    def answer(points: Tensor) -> Tensor:
        return folded(recurrent.sequences(points)) * (points[..., 2].amax(1, keepdim=True) > -0.5)

    points = examples["points"]
    model = to_onnx(
        _Traced(answer, folded),
        {"points": (torch.tensor(points[:2]), {0: "N", 1: "T"})},
        ("probabilities", ["N", len(classes)]),
    )

    def checks() -> Checks:
        for rows in _trials(points):
            # The network sees each drawing alone, so any effect of padding shows as a difference.
            alone = (kernels.sequences(_drawings({"points": row[None]}), offsets=False) for row in rows)
            expected = torch.cat([trained(torch.from_numpy(row)) for row in alone]).numpy()
            expected[(rows[..., 2] < 0).all(1)] = 0  # a blank drawing
            yield {"points": rows}, expected
            yield {"points": np.concatenate([_padding(len(rows), 3), rows], axis=1)}, expected
        yield {"points": _padding(1, 2)}, np.zeros((1, len(classes)))

    return Graph(model, classes, _points_contract(view), checks())


def _points_contract(view: SketchInput) -> dict[str, Any]:
    return msgspec.to_builtins(view) | {"name": "points", "type": POINTS, "blank": BLANK}


def _padding(count: int, length: int) -> NDArray[np.float32]:
    return np.tile(np.array([9, 9, -1], np.float32), (count, length, 1))


def _trials(points: NDArray[np.float32]) -> Iterator[NDArray[np.float32]]:
    """The drawings in other coordinates, in batches of several sizes and lengths."""
    padded = np.concatenate([points, _padding(len(points), 300)], axis=1)
    for count, length in [(7, 300), (2, 13), (1, 1)]:
        yield (padded[:count, :length] * [512, 512, 1] + [700, -30, 0]).astype(np.float32)


def _drawings(examples: Examples) -> Drawings:
    real = (rows[rows[:, 2] >= 0] for rows in examples["points"])
    return Drawings.from_points(np.split(rows[:, :2], np.flatnonzero(rows[:, 2] == 0)[1:]) for rows in real)


def _stippled(bitmaps: NDArray[np.uint8]) -> Drawings:
    return Drawings.from_points(np.argwhere(bitmap[..., 0].T > 127)[:, None] for bitmap in bitmaps)
