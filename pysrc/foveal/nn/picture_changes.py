"""The random changes of `kernels.picture_batch` as tensor operations, for a GPU. The kernel still draws them."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from foveal.nn.pixels import Features, reflected


class Draws(NamedTuple):
    """The columns of `kernels.picture_draws`."""

    matrix: Tensor
    overlay: Tensor
    tone: Tensor
    blur_weights: Tensor
    sharpness: Tensor
    white: Tensor
    box: Tensor
    box_light: Tensor
    colourless: Tensor

    @classmethod
    def of(cls, table: NDArray[Any]) -> Self:
        reach = int(table["blur_reach"].max(initial=0))
        offsets = np.arange(-reach, reach + 1, dtype=np.float32)
        bells = np.exp(-0.5 * (offsets / table["blur"][:, None].clip(1e-3)) ** 2)
        bells *= abs(offsets) <= table["blur_reach"][:, None]
        made = {"matrix": table["matrix"].astype(np.float32), "blur_weights": bells / bells.sum(1, keepdims=True)}
        return cls(*(torch.from_numpy(made[name] if name in made else table[name].copy()) for name in cls._fields))


def changed(pictures: Tensor, draws: Draws, overlays: Tensor | None, features: Features) -> Tensor:
    """Square uint8 RGB pictures [N,size,size,3] to the network's input. No shape depends on a value."""
    rgb = _warped(pictures.permute(0, 3, 1, 2).float(), draws.matrix).round_().div_(255)
    if overlays is not None:
        rgb = _laid_over(rgb, overlays, draws.overlay)
    rgb = _toned(rgb, draws.tone, features.luma)
    if draws.blur_weights.shape[1] > 1:
        soft = _blurred(rgb, draws.blur_weights)
        rgb = torch.where(_each(draws.sharpness > 0), _sharpened(rgb, soft, draws.sharpness, draws.white), soft)
    inputs = features(_erased(rgb, draws.box, draws.box_light))
    inputs[:, 1:].masked_fill_(_each(draws.colourless), 0)
    return inputs.contiguous(memory_format=torch.channels_last)


def _each(values: Tensor) -> Tensor:
    return values[:, None, None, None]


def _warped(rgb: Tensor, matrix: Tensor) -> Tensor:
    size = rgb.shape[3]
    # The columns of the inverse, but for a factor that the division cancels. linalg.inv would wait for the device.
    columns = torch.linalg.cross(matrix.roll(-1, 1), matrix.roll(-2, 1))[:, :, None, None]
    steps = torch.arange(size, device=rgb.device)
    sources = columns[:, 0] * steps[:, None] + (columns[:, 1] * steps[:, None, None] + columns[:, 2])
    grid = (sources[..., :2] / sources[..., 2:]).nan_to_num_() * (2 / (size - 1)) - 1
    return functional.grid_sample(rgb, grid.clamp_(-1, 1), padding_mode="border", align_corners=True)


def _laid_over(rgb: Tensor, overlays: Tensor, chosen: Tensor) -> Tensor:
    colour, alpha = overlays.index_select(0, chosen.clamp(min=0)).permute(0, 3, 1, 2).div(255).split([3, 1], 1)
    deviation, mean = torch.std_mean(rgb, (1, 2, 3), correction=0, keepdim=True)
    return rgb.lerp(colour * (mean + 2 * deviation).clamp(max=1), alpha * _each(chosen >= 0))


def _toned(rgb: Tensor, tone: Tensor, luma_weights: Tensor) -> Tensor:
    saturation, contrast, gain, gamma = tone[:, :, None, None].split([1, 1, 3, 1], 1)
    luma = (rgb * luma_weights[:, :, None, None]).sum(1, keepdim=True)
    rgb = luma.mean((2, 3), keepdim=True).lerp(luma.lerp(rgb, saturation), contrast)
    return rgb.mul_(gain).clamp_(0, 1).pow_(gamma)


def _blurred(rgb: Tensor, weights: Tensor) -> Tensor:
    count, size = len(rgb), rgb.shape[3]
    sources = reflected(size, weights.shape[1], rgb.device).expand(count, -1, -1)
    down = rgb.new_zeros(count, size, size).scatter_add_(2, sources, weights[:, None].expand_as(sources))[:, None]
    return down @ rgb @ down.mT


def _sharpened(rgb: Tensor, soft: Tensor, sharpness: Tensor, white: Tensor) -> Tensor:
    deviation, mean = torch.std_mean(rgb, (1, 2, 3), correction=0, keepdim=True)
    low, high = (mean - 1.5 * deviation).clamp(min=0), (mean + _each(white) * deviation).clamp(max=1) + 0.01
    return rgb.lerp(soft, -_each(sharpness)).sub_(low).div_(high - low).clamp_(0, 1)


def _erased(rgb: Tensor, box: Tensor, light: Tensor) -> Tensor:
    steps = torch.arange(rgb.shape[3], device=rgb.device) - box[:, :2, None]
    across, down = ((steps >= 0) & (steps < box[:, 2:, None])).unbind(1)
    grey = (_each(light) * rgb.mean((1, 2, 3), keepdim=True)).clamp(max=1)
    return torch.where(down[:, None, :, None] & across[:, None, None], grey, rgb)
