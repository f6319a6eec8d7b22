"""The sketch kernels as tensor operations, for the model file: pictures and points to the network's bitmaps."""

import math

import torch
from torch import Tensor

# csrc/strokes/frame_ink.c explains the method and these constants.
LATTICE = 9
FAINTEST = 16
KNOTS = 5
PEN_SAMPLES = 16
NOISE = 0.1
THICKEST = 0.08
BLUR_REACH = 8.5
LEAST = 1e-30


def frame_ink(images: Tensor, size: int, pen: float, margin: float) -> Tensor:
    """`kernels.frame_ink` on uint8 [N,H,W,C]. No step branches on a shape, so one traced graph serves them all."""
    ink = torch.nn.functional.pad(_ink(images), (1, 1, 1, 1))
    corner = ink[:, :-1, :-1]
    perimeter = ((ink[:, :-1, 1:] - corner) ** 2 + (ink[:, 1:, :-1] - corner) ** 2).sqrt()
    radius = _total(ink) / (_total(perimeter) + LEAST)
    (down, height), (across, width) = _extent(ink.amax(2)), _extent(ink.amax(1))
    longer = torch.maximum(height, width).clamp(min=1)
    radius = torch.minimum(radius, longer * THICKEST / 2)
    scale = (size - 2 * margin) / (longer - 2 * radius)
    sigma = (scale * (0.3 * radius).clamp(min=0.45)).clamp(min=(pen + 1) / 15)

    centres = _steps(size, ink)[:, None] - size / 2
    rows, columns = (_gaussian((places * scale - centres) / sigma) * scale / sigma for places in (down, across))
    level = (rows @ ink @ columns.transpose(1, 2) + LEAST).log()

    distances = pen / 2 + 0.5 - torch.linspace(0, 1, KNOTS, device=ink.device)[:, None]
    places = (_steps(PEN_SAMPLES, ink) * 2 / PEN_SAMPLES - 1) * radius * scale
    line = _gaussian((distances - places) / sigma).mean(2, keepdim=True) * 2 * radius * scale / sigma
    knots = (line + LEAST).log()[..., None]
    rises = (knots[:, 1:] - knots[:, :-1]).clamp(min=1e-3)
    return ((level[:, None] - knots[:, :-1]) / rises).clamp(0, 1).mean(1) * (radius > 0)


def fitted(points: Tensor, side: float) -> Tensor:
    """The places [N,T,2] of marked points, with each drawing centred on 0 and its longer side `side` long."""
    places, real = points[..., :2], points[..., 2:] > -0.5
    low, high = torch.where(real, places, 3e38).amin(1, True) / 2, torch.where(real, places, -3e38).amax(1, True) / 2
    return (places / 2 - low - (high - low) / 2) * (side / (high - low).amax(2, True).clamp(min=LEAST))


def rasterize(points: Tensor, size: int, pen: float, margin: float) -> Tensor:
    """`kernels.rasterize` with `refit` and `merge`, from 0 to 1, on points marked as by `kernels.sequences`."""
    marks = points[..., 2:]
    places = torch.where(marks > -0.5, fitted(points, size - 2 * margin) + size / 2, -2.0 * size - pen)

    # A segment leads from each point back to the one before it, and has no length at the start of a stroke.
    steps = (torch.cat([places[:, :1], places[:, :-1]], 1) - places) * (marks > 0.5)
    step_x, step_y = steps[..., 0, None, None], steps[..., 1, None, None]
    x = _steps(size, points) - places[..., 0, None, None]
    y = _steps(size, points)[:, None] - places[..., 1, None, None]
    inverse_square = 1 / (step_x * step_x + step_y * step_y + 1e-12)
    along = (x * (step_x * inverse_square) + y * (step_y * inverse_square)).clamp(0, 1)
    x, y = x - along * step_x, y - along * step_y
    return (pen / 2 + 0.5 - (x * x + y * y).amin(1).sqrt()).clamp(0, min(pen, 1.0))


def _ink(images: Tensor) -> Tensor:
    pixels = images.permute(0, 3, 1, 2).float()
    channels = torch.arange(images.shape[3], device=images.device)
    last = channels[-1]
    is_colour_with_alpha = ((channels < last) & (last % 2 == 1))[:, None, None]
    pixels = torch.where(is_colour_with_alpha, (pixels * pixels[:, -1:] / 255).round(), pixels)

    lattice = torch.arange(LATTICE, device=images.device)
    samples = pixels.index_select(2, lattice * (images.shape[1] - 1) // (LATTICE - 1))
    samples = samples.index_select(3, lattice * (images.shape[2] - 1) // (LATTICE - 1))
    ground = samples.flatten(2).topk(LATTICE**2 // 2 + 1).values[..., -1:, None]
    contrast = (pixels - ground).abs().amax(1)
    peak = contrast.amax((1, 2), keepdim=True)
    gain = (peak >= FAINTEST) / (peak.clamp(min=1) * (1 - 2 * NOISE))
    return (contrast * gain - NOISE / (1 - 2 * NOISE)).clamp(0, 1)


def _extent(profile: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's place [N,1,length] from the middle of the ink along one axis, and the ink's length [N,1,1]."""
    before, after = ((1 - way.cumsum(1).clamp(max=1)).sum(1)[:, None, None] for way in (profile, profile.flip(1)))
    count = profile.shape[1]
    return _steps(count, profile) - (before + count - after) / 2, count - after - before


def _steps(count: int, like: Tensor) -> Tensor:
    """The centres of `count` pixels."""
    return torch.arange(count, device=like.device).float() + 0.5


def _total(planes: Tensor) -> Tensor:
    return planes.sum(2, keepdim=True).sum(1, keepdim=True)  # in two steps, which loses less to rounding


def _gaussian(distance: Tensor) -> Tensor:
    return (-distance * distance / 2).exp() / math.sqrt(math.tau) * (distance.abs() < BLUR_REACH)
