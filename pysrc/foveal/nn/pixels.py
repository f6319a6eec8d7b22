"""The picture kernels as tensor operations, for the ONNX graph. Tests hold them to the C ones."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from foveal.kernels import PictureFeatures

LUMA = (0.299, 0.587, 0.114)
LEAST_SPREAD = 1e-4
LEAST_COLOUR_DEVIATION = 0.02
COLOUR_GAIN = 0.4
BLUR_UNIT = 2**22  # weights are whole parts of this, so that their sums are exact in any precision


class _Resize(torch.autograd.Function):
    """The exporter that keeps a recurrent network's length free does not know antialiasing, so it is told."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, size: int) -> Tensor:
        return functional.interpolate(x, (size, size), mode="bilinear", antialias=True)

    @staticmethod
    def symbolic(graph: Any, x: Any, size: int) -> Any:
        unused = graph.op("prim::Constant")
        unused.setType(torch._C.OptionalType.ofTensor())
        sizes = graph.op("Constant", value_t=torch.tensor([size, size]))
        settings = {"mode_s": "linear", "antialias_i": 1, "exclude_outside_i": 1, "axes_i": [2, 3]}
        return graph.op("Resize", x, unused, unused, sizes, **settings)


def resize(x: Tensor, size: int) -> Tensor:
    """[N,C,H,W] to [N,C,size,size], as `kernels.resize` does it."""
    return _Resize.apply(x, size)


def to_levels(x: Tensor) -> Tensor:
    """Values of 0 to 1, rounded to those of bytes, as a network's training pictures were.

    On a smooth picture, local contrast magnifies what rounding changes into a different answer.
    """
    return (x * 255).round() * (1 / 255)


def on_white(image: Tensor) -> Tensor:
    """uint8 [N,H,W,C] with 1 to 4 channels, as RGB of 0 to 1, [N,3,H,W]. The graph has no branch on C."""
    channels = image.shape[3]
    layout = torch.tensor([[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1], [0, 1, 2, 2], [0, 1, 2, 3]])[channels]
    has_alpha = torch.tensor([0.0, 0, 1, 0, 1])[channels]
    rgb, last = (image.permute(0, 3, 1, 2).index_select(1, layout).float() * (1 / 255)).split([3, 1], dim=1)
    clear = (1 - last) * has_alpha
    return rgb + (1 - rgb) * clear


def reflected(size: int, window: int, device: torch.device | None = None) -> Tensor:
    """[size, window]: the pixels in each pixel's window, with reflected borders."""
    period = max(2 * (size - 1), 1)
    sources = (torch.arange(size, device=device)[:, None] + torch.arange(window, device=device) - window // 2) % period
    return torch.minimum(sources, period - sources)


def blur_matrix(size: int, window: int = 9, sigma: float = 2.0) -> Tensor:
    """Multiplying by this blurs along one axis, three times faster than a convolution."""
    offsets = torch.arange(window) - window // 2
    weights = (torch.softmax(-(offsets.double() ** 2) / (2 * sigma**2), 0) * BLUR_UNIT).round().float() / BLUR_UNIT
    return torch.zeros(size, size).scatter_add_(1, reflected(size, window), weights.expand(size, -1))


def _moments(x: Tensor, least: float) -> tuple[Tensor, Tensor]:
    """Each picture's mean, and the picture standardised."""
    mean = x.mean((1, 2, 3), keepdim=True)
    centred = x - mean
    return mean, centred / (centred * centred).mean((1, 2, 3), keepdim=True).sqrt().clamp(min=least)


class Features(nn.Module):
    """RGB of 0 to 1, [N,3,size,size], to what `kernels.picture_batch` gives a network.

    An int8 file has it in double precision, so that every machine rounds the features to the same bytes.
    csrc/net/exact_features.h does the same.
    """

    luma: Tensor
    down: Tensor
    across: Tensor

    def __init__(self, size: int, features: PictureFeatures) -> None:
        super().__init__()
        self.size, self.features = size, features
        self.register_buffer("luma", torch.tensor([LUMA]))
        self.register_buffer("down", blur_matrix(size))
        self.register_buffer("across", blur_matrix(size).T.contiguous())

    def forward(self, rgb: Tensor) -> Tensor:
        return self._features(rgb.to(self.luma.dtype)).float()

    def _features(self, rgb: Tensor) -> Tensor:
        x = (self.luma @ rgb.reshape(-1, 3, self.size**2)).reshape(-1, 1, self.size, self.size)
        if self.features.local_contrast:
            x = x - x[:, :, :1, :1]  # so that a flat picture gives exact zeros
            detail = x - self.down @ x @ self.across
            spread = (self.down @ (detail * detail) @ self.across).sqrt()
            x = detail / torch.maximum(spread, spread.mean((2, 3), keepdim=True).clamp(min=LEAST_SPREAD))
        if self.features.standardize:
            x = _moments(x, LEAST_SPREAD)[1]
        if not self.features.colour:
            return x
        mean, colour = _moments(rgb, LEAST_COLOUR_DEVIATION)
        return torch.cat([x, COLOUR_GAIN * colour + (mean - 0.5)], 1)
