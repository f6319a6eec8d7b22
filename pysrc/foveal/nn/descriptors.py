"""Histograms of gradient directions around a grid of keypoints, as tensor operations.

They are Lowe's SIFT descriptors (2004) for upright keypoints of one size. On a grid, the neighbourhoods share their
gradients, and a cell's weights are a row profile times a column profile. So the gradients are found once, and two
matrix products pool every cell of every keypoint.
"""

import math

import torch
from torch import Tensor, nn

from foveal.nn.pixels import blur_matrix

CELLS = 4  # along each side of a keypoint's neighbourhood
CELL_PER_SIZE = 1.5  # a cell's width in keypoint sizes, which is OpenCV's convention
BLUR = math.sqrt(1.6**2 - 0.5**2)  # Lowe's scale of 1.6 pixels, less the half pixel that a picture is taken to have
CLIP = 0.2  # of a descriptor's length: the most that one strong edge may count for
FAINT = 1e-3  # a mean gradient, in a picture of 0 to 1


class Descriptors(nn.Module):
    """Grey pictures [N,size,size] to [N,grid²,width]: a row of length 1 for each keypoint, in reading order.

    Keypoints of `keypoint_size` pixels stand in the middles of `grid` × `grid` tiles, and may overlap by any amount.
    A row has 8 directions for each of 4 × 4 cells, or without `signed` 4, since opposite ones then count alike. A
    nearly blank neighbourhood gives a shorter row, so that rounding errors are not magnified into a pattern.
    """

    down: Tensor
    across: Tensor
    past_previous: Tensor
    short_of_next: Tensor
    cells: Tensor

    def __init__(self, size: int, grid: int, keypoint_size: float, *, signed: bool = True, blur: float = BLUR) -> None:
        super().__init__()
        self.size, self.grid, self.signed = size, grid, signed
        self.width = CELLS**2 * (8 if signed else 4)
        # After a blur of a pixel or more, every second gradient says nearly all that there is to say.
        pixels = torch.arange(1, size - 1, 2 if blur >= 1 else 1)
        smooth = blur_matrix(size, 2 * math.ceil(4 * blur) + 1, blur)
        level, slope = smooth[pixels], (smooth[pixels + 1] - smooth[pixels - 1]) / 2
        previous, following = ((torch.arange(8) + step) * math.pi / 4 for step in (-1, 1))
        matrices = {
            "down": torch.cat([level, -slope]),  # upwards, so that angles turn anticlockwise on the screen
            "across": torch.stack([slope.T, level.T]),
            "past_previous": torch.stack([-previous.sin(), previous.cos()], 1) * math.sqrt(2),
            "short_of_next": torch.stack([following.sin(), -following.cos()], 1) * math.sqrt(2),
            "cells": _cell_weights(pixels, keypoint_places(size, grid), CELL_PER_SIZE * keypoint_size),
        }
        for name, matrix in matrices.items():
            self.register_buffer(name, matrix.contiguous(), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        side, grid, directions = int(self.cells.shape[1]), self.grid, self.width // CELLS**2
        rows = (self.down @ pictures).reshape(-1, 2, side, self.size)
        gradients = (rows @ self.across).reshape(-1, 2, side * side)
        # Each gradient is written as a sum along its two nearest directions. That shares it out much as interpolating
        # its angle would, with neither an arctangent nor a square root.
        planes = torch.minimum(self.past_previous @ gradients, self.short_of_next @ gradients).relu()
        if not self.signed:
            planes = torch.add(*planes.split(4, 1))
        # Directions move to the end while the array is small, and every later move is of whole runs of values.
        columns = (planes.reshape(-1, side, side) @ self.cells.T).reshape(-1, directions, side * grid * CELLS)
        pooled = self.cells @ columns.transpose(1, 2).reshape(-1, side, grid * CELLS * directions)
        pooled = pooled.reshape(-1, grid, CELLS, grid, CELLS * directions).transpose(2, 3)
        histograms = pooled.reshape(-1, grid * grid, self.width)
        histograms = torch.minimum(histograms, CLIP * _length(histograms))
        return histograms / _length(histograms).clamp(min=FAINT)


def keypoint_places(size: int, grid: int) -> Tensor:
    """Their pixels along either axis."""
    return (2 * torch.arange(grid) + 1) * size // (2 * grid)


def _cell_weights(pixels: Tensor, places: Tensor, cell: float) -> Tensor:
    """[places × CELLS, pixels]: shared between neighbouring cells, and fading with distance from the keypoint."""
    offsets = ((pixels - places[:, None]) / cell)[:, None]
    shares = (1 - (offsets - (torch.arange(CELLS)[:, None] - (CELLS - 1) / 2)).abs()).clamp(min=0)
    weights = (shares * (-2 * (offsets / CELLS) ** 2).exp()).flatten(0, 1)
    return weights / weights.sum(1).max().clamp(min=1)


def _length(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=2, keepdim=True)
