"""Training bitmaps of sketches as tensor operations, for a GPU. The kernels still draw the random changes."""

import math
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

SPAN = 4  # the most pixels that a piece of a segment runs along either axis
PIXELS_AT_ONCE = 1 << 24  # in the windows around those pieces


class Pieces(NamedTuple):
    """Segments, each cut into pieces so short that a small window holds all of a piece's ink.

    The host counts them, since a device that did would have to be waited for.
    """

    segments: Tensor
    segments_per_drawing: Tensor
    pieces_per_segment: Tensor
    total: int
    window: int

    @classmethod
    def of(cls, segments: NDArray[np.float32], counts: NDArray[np.int64]) -> Self:
        """From what `kernels.segments` gives."""
        _, _, step_x, step_y, pen = segments.T
        pieces = ((np.maximum(abs(step_x), abs(step_y)) / SPAN).astype(np.int32) + 1) * (pen > 0)
        window = math.ceil(SPAN + pen.max(initial=0) + 1)
        tensors = torch.from_numpy(segments), torch.from_numpy(counts), torch.from_numpy(pieces)
        return cls(*tensors, int(pieces.sum()), window)


def rasterize(pieces: Pieces, size: int) -> Tensor:
    """`kernels.rasterize` with `merge`, as [N,1,size,size] from 0 to 1.

    The model file's rasteriser measures from every segment to every pixel, which is too much work for each step.
    """
    segments, per_drawing, per_segment, total, window = pieces
    bitmaps = segments.new_zeros(len(per_drawing) * size * size)
    corners = torch.repeat_interleave(per_drawing, output_size=len(segments)) * (size * size)
    owners = torch.repeat_interleave(per_segment, output_size=total)
    places = torch.arange(total, device=segments.device) - (per_segment.cumsum(0) - per_segment)[owners]
    middles = (places + 0.5) / per_segment[owners]
    offsets, at_once = torch.arange(window, device=segments.device), max(PIXELS_AT_ONCE // window**2, 1)

    for owner, middle in zip(owners.split(at_once), middles[:, None, None].split(at_once), strict=True):
        x, y, step_x, step_y, pen = segments[owner][:, :, None, None].unbind(1)
        # A window that hangs over the edge measures the edge's pixels again, which does no harm.
        columns = ((x + middle * step_x - window / 2).ceil() + offsets).clamp(0, size - 1)
        rows = ((y + middle * step_y - window / 2).ceil() + offsets[:, None]).clamp(0, size - 1)
        x, y, inverse_square = columns - x, rows - y, 1 / (step_x * step_x + step_y * step_y + 1e-12)
        along = (x * (step_x * inverse_square) + y * (step_y * inverse_square)).clamp_(0, 1)
        distance = torch.hypot(x.addcmul(along, step_x, value=-1), y.addcmul(along, step_y, value=-1))
        cover = torch.minimum(pen / 2 + 0.5 - distance, pen.clamp(max=1))
        pixels = (corners[owner][:, None, None] + rows.long() * size) + columns.long()
        bitmaps.scatter_reduce_(0, pixels.flatten(), cover.flatten(), "amax")
    return _as_input(bitmaps.mul_(255), size)


def jitter_bitmaps(bitmaps: Tensor, draws: Tensor, size: int) -> Tensor:
    """`kernels.jitter_bitmaps` on uint8 [N,side,side] with its `bitmap_draws`, as [N,1,size,size] from 0 to 1."""
    pulls, (widen, shear, cosine, sine, scale, middle_x, middle_y, pen) = (
        draws[:, :32],
        draws[:, 32:].T[..., None, None],
    )
    t = (torch.arange(size, device=draws.device) + 0.5) / size
    cubic = torch.stack([(1 - t) ** 3, 3 * (1 - t) ** 2 * t, 3 * (1 - t) * t**2, t**3], 1)
    bent_x, bent_y = cubic @ pulls.reshape(-1, 4, 4, 2).movedim(3, 0) @ cubic.T
    v = t[:, None] - 0.5 + bent_y
    u = (t - 0.5 + bent_x) * widen + v * shear
    sources = torch.stack([(u * cosine - v * sine) * scale + middle_x, (u * sine + v * cosine) * scale + middle_y], 3)
    ink = functional.grid_sample(
        bitmaps[:, None].float(), (2 * sources - 1) / bitmaps.shape[1] - 1, align_corners=False
    )
    return _as_input(255 * pen * ink[:, 0] / (255 + (pen - 1) * ink[:, 0]), size)


def _as_input(levels: Tensor, size: int) -> Tensor:
    return levels.round_().div_(255).view(-1, size, size, 1).permute(0, 3, 1, 2)
