"""The picture kernels against OpenCV, torch, kornia, torchvision and albumentations, at one thread each."""

import albumentations
import cv2
import kornia
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional
from torchvision.transforms.v2 import functional as vision

from foveal import kernels

SHAPES = {"32×32": (32, 32), "50×47": (47, 50), "64×64": (64, 64), "225×225": (225, 225), "1280×1024": (1024, 1280)}
FORMATS = {"float32 grey": (np.float32, ()), "uint8 grey": (np.uint8, ()), "uint8 RGB": (np.uint8, (3,))}
PIXELS = 500_000


def batch_of(shape, pixel_format):
    dtype, channels = FORMATS[pixel_format]
    images = np.random.default_rng(0).integers(0, 256, (max(PIXELS // np.prod(shape), 1), *shape, *channels), np.uint8)
    return images if dtype == np.uint8 else images / np.float32(255)


def as_tensor(images):
    tensor = torch.from_numpy(images)
    return tensor[:, None] if images.ndim == 3 else tensor.permute(0, 3, 1, 2)


def as_floats(tensor):
    return tensor / 255 if tensor.dtype == torch.uint8 else tensor


def opencv_local_contrast(image):
    x = image.astype(np.float32) * np.float32(1 / 255) if image.dtype == np.uint8 else image
    detail = cv2.subtract(x, cv2.GaussianBlur(x, (9, 9), 2))
    spread = cv2.sqrt(cv2.GaussianBlur(cv2.multiply(detail, detail), (9, 9), 2))
    least = [max(mean, 1e-4) for mean in cv2.mean(spread)]
    return cv2.divide(detail, cv2.max(spread, least[0] if x.ndim == 2 else tuple(least)))


def tensor_local_contrast(images, blur):
    x = as_floats(as_tensor(images))
    detail = x - blur(x)
    spread = blur(detail * detail).sqrt()
    return detail / torch.maximum(spread, spread.mean((2, 3), keepdim=True).clamp(min=1e-4))


def torch_blur(x):
    window = torch.from_numpy(cv2.getGaussianKernel(9, 2, cv2.CV_32F)).expand(x.shape[1], 1, 9, 1)
    x = functional.conv2d(functional.pad(x, (4, 4, 4, 4), "reflect"), window, groups=x.shape[1])
    return functional.conv2d(x, window.mT, groups=x.shape[1])


LOCAL_CONTRAST = {
    "foveal": kernels.local_contrast,
    "OpenCV": lambda images: [opencv_local_contrast(image) for image in images],
    "torch": lambda images: tensor_local_contrast(images, torch_blur),
    "kornia": lambda images: tensor_local_contrast(images, lambda x: kornia.filters.gaussian_blur2d(x, 9, (2.0, 2.0))),
    "torchvision": lambda images: tensor_local_contrast(images, lambda x: vision.gaussian_blur(x, [9, 9], [2, 2])),
}


@pytest.mark.parametrize("contender", LOCAL_CONTRAST)
@pytest.mark.parametrize("pixel_format", ["float32 grey", "uint8 RGB"])
@pytest.mark.parametrize("size", SHAPES)
def test_local_contrast(race, size, pixel_format, contender):
    images, work = batch_of(SHAPES[size], pixel_format), f"local contrast, {size}, {pixel_format}"
    target = 8 if max(SHAPES[size]) <= 64 else 3
    race(work, contender, lambda: LOCAL_CONTRAST[contender](images), target=target, items=len(images))


def random_turns(count, height, width):
    draws = np.random.default_rng(1).uniform(-1, 1, (count, 4)) * (15, 0.12, 2, 2) + (0, 1, 0, 0)
    matrices = np.stack([cv2.getRotationMatrix2D((width / 2, height / 2), *draw[:2]) for draw in draws])
    matrices[:, :, 2] += draws[:, 2:]
    return draws.tolist(), matrices


def warpers(images):
    count, height, width = images.shape[:3]
    draws, matrices = random_turns(count, height, width)
    tensor, thetas = as_tensor(images), torch.from_numpy(matrices).float()
    affine = albumentations.Affine((0.88, 1.12), None, (-2, 2), (-15, 15), border_mode=cv2.BORDER_REPLICATE, p=1)
    about_centre = thetas * torch.tensor([1, 1, 0])
    return {
        "foveal": lambda: kernels.warp(images, matrices),
        "OpenCV": lambda: [
            cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
            for image, matrix in zip(images, matrices, strict=True)
        ],
        "torch": lambda: functional.grid_sample(
            as_floats(tensor), functional.affine_grid(about_centre, tensor.shape, False), "bilinear", "border", False
        ),
        "kornia": lambda: kornia.geometry.warp_affine(
            as_floats(tensor), thetas, (height, width), padding_mode="border"
        ),
        "torchvision": lambda: [
            vision.affine(image, angle, shift, scale, [0, 0], vision.InterpolationMode.BILINEAR)
            for image, (angle, scale, *shift) in zip(tensor, draws, strict=True)
        ],
        "albumentations": lambda: [affine(image=image) for image in images],
    }


@pytest.mark.parametrize("contender", ["foveal", "OpenCV", "torch", "kornia", "torchvision", "albumentations"])
@pytest.mark.parametrize("pixel_format", FORMATS)
@pytest.mark.parametrize("size", SHAPES)
def test_warp(race, size, pixel_format, contender):
    images, target = batch_of(SHAPES[size], pixel_format), 4 if max(SHAPES[size]) <= 64 else 2
    race(f"warp, {size}, {pixel_format}", contender, warpers(images)[contender], target=target, items=len(images))


@pytest.mark.parametrize("contender", ["foveal", "OpenCV"])
def test_fused_batch(race, contender):
    """Both sides draw a warp and a tone per picture, and apply luma, local contrast and standardising."""
    images, rng = batch_of((32, 32), "uint8 RGB"), np.random.default_rng(2)
    indices = rng.permutation(len(images))
    ranges = kernels.PictureAugmentation(rotation=15, scale=0.12, shift=0.06, brightness=0.2, contrast=0.2)
    features = kernels.PictureFeatures(standardize=True, colour=False)

    def opencv():
        out = np.empty((len(indices), 32, 32), np.float32)
        draws = rng.uniform(-1, 1, (len(indices), 6)) * (15, 0.12, 2, 2, 0.2, 20) + (0, 1, 15.5, 15.5, 1, 0)
        for sample, index, (angle, scale, x, y, gain, offset) in zip(out, indices, draws.tolist(), strict=True):
            grey = cv2.cvtColor(images[index], cv2.COLOR_RGB2GRAY)
            matrix = cv2.getRotationMatrix2D((x, y), angle, scale)
            warped = cv2.warpAffine(grey, matrix, (32, 32), borderMode=cv2.BORDER_REPLICATE)
            contrast = opencv_local_contrast(cv2.convertScaleAbs(warped, alpha=gain, beta=offset))
            mean, deviation = (value.item() for value in cv2.meanStdDev(contrast))
            cv2.addWeighted(contrast, 1 / max(deviation, 1e-4), contrast, 0, -mean / max(deviation, 1e-4), sample)

    run = opencv if contender == "OpenCV" else lambda: kernels.picture_batch(images, indices, ranges, features)
    race("fused batch, 32×32, uint8 RGB", contender, run, target=6, items=len(images))


def opencv_standardize(image):
    mean, deviation = (value.item() for value in cv2.meanStdDev(image.reshape(len(image), -1)))
    return cv2.addWeighted(image, 1 / deviation, image, 0, -mean / deviation, dtype=cv2.CV_32F)


def each(function):
    return lambda images: [function(image) for image in images]


OTHERS = {
    ("luma", "foveal"): kernels.luma,
    ("luma", "OpenCV"): each(lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)),
    ("standardize", "foveal"): kernels.standardize,
    ("standardize", "OpenCV"): each(opencv_standardize),
    ("blur", "foveal"): kernels.blur,
    ("blur", "OpenCV"): each(lambda image: cv2.GaussianBlur(image, (5, 5), 1)),
    ("resize to 28×28", "foveal"): lambda images: kernels.resize(images, 28),
    ("resize to 28×28", "OpenCV"): each(lambda image: cv2.resize(image, (28, 28), interpolation=cv2.INTER_AREA)),
    ("resize to 28×28", "Pillow"): each(lambda image: Image.fromarray(image).resize((28, 28), Image.BILINEAR)),
    ("resize to 28×28", "torchvision"): lambda images: vision.resize(as_tensor(images), [28, 28]),
}


@pytest.mark.parametrize(("work", "contender"), OTHERS)
@pytest.mark.parametrize("size", ["50×47", "1280×1024"])
def test_other_kernels(race, size, work, contender):
    images = batch_of(SHAPES[size], "uint8 RGB")
    race(f"{work}, {size}, uint8 RGB", contender, lambda: OTHERS[work, contender](images), target=2, items=len(images))
