"""Each cell has foveal's time for one picture. Batches hold half a million pixels, and "one" is a batch of one.

OpenCV is called in a loop, and is a peer everywhere. So are torch, kornia and torchvision for local contrast, those and
albumentations for the first warp, and Pillow and torchvision for resizing. OpenCV shrinks with a box, which has a
quarter of the taps of foveal's filter. The first warp turns by up to 15°. For jitter, OpenCV's matrix and table are
made before the clock starts.
"""

from functools import cache, partial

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

SHAPES = {
    "one 32×32": (1, 32, 32),
    "32×32": (488, 32, 32),
    "50×47": (212, 47, 50),
    "64×64": (122, 64, 64),
    "333×251": (6, 251, 333),
    "1280×1024": (1, 1024, 1280),
}
FEWER_SIZES = ["one 32×32", "50×47", "333×251", "1280×1024"]
GREY, RGB, FLOAT_GREY, FLOAT_RGB = FORMATS = ["uint8 grey", "uint8 RGB", "float32 grey", "float32 RGB"]
LUMA = np.array([0.299, 0.587, 0.114])


@cache
def batch_of(shape, pixel_format):
    images = np.random.default_rng(0).integers(0, 256, (*shape, 3) if "RGB" in pixel_format else shape, np.uint8)
    return images if "uint8" in pixel_format else images / np.float32(255)


def as_tensor(images):
    tensor = torch.from_numpy(images)
    return tensor[:, None] if images.ndim == 3 else tensor.permute(0, 3, 1, 2)


def as_floats(tensor):
    return tensor / 255 if tensor.dtype == torch.uint8 else tensor


# A contender takes a batch and returns the call to time.


def whole(function, *arguments, **options):
    return lambda images: partial(function, images, *arguments, **options)


def each(function):
    return lambda images: lambda: [function(image) for image in images]


def moving_memory(images, result):
    """Reads as many bytes as the work reads, and writes as many as it writes."""
    source, target = images.reshape(-1).view(np.uint8), result.reshape(-1).view(np.uint8)
    common = min(len(source), len(target))

    def move():
        target[:common] = source[:common]
        target[common:] = source[common:].max(initial=0)

    return move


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
    "foveal": whole(kernels.local_contrast),
    "OpenCV": each(opencv_local_contrast),
    "torch": whole(tensor_local_contrast, torch_blur),
    "kornia": whole(tensor_local_contrast, lambda x: kornia.filters.gaussian_blur2d(x, 9, (2.0, 2.0))),
    "torchvision": whole(tensor_local_contrast, lambda x: vision.gaussian_blur(x, [9, 9], [2, 2])),
}


def random_turns(images, degrees=15):
    count, height, width = images.shape[:3]
    draws = np.random.default_rng(1).uniform(-1, 1, (count, 4)) * (degrees, 0.12, 2, 2) + (0, 1, 0, 0)
    matrices = np.stack([cv2.getRotationMatrix2D((width / 2, height / 2), *draw[:2]) for draw in draws])
    matrices[:, :, 2] += draws[:, 2:]
    return draws.tolist(), matrices


def warpers(degrees=15, interpolation="linear", perspective=False):
    def matrices_for(images):
        matrices = random_turns(images, degrees)[1]
        tilt = (0.1 / images.shape[2], -0.07 / images.shape[1], 1)
        return np.insert(matrices, 2, tilt, axis=1) if perspective else matrices

    def opencv(images):
        warp, pairs = (
            cv2.warpPerspective if perspective else cv2.warpAffine,
            list(zip(images, matrices_for(images), strict=True)),
        )
        size, flags = images.shape[2:0:-1], cv2.INTER_LINEAR if interpolation == "linear" else cv2.INTER_NEAREST
        return lambda: [warp(image, matrix, size, None, flags, cv2.BORDER_REPLICATE) for image, matrix in pairs]

    return {
        "foveal": lambda images: partial(kernels.warp, images, matrices_for(images), None, interpolation),
        "OpenCV": opencv,
    }


def torch_warp(images):
    tensor, about_centre = as_tensor(images), torch.from_numpy(random_turns(images)[1] * (1, 1, 0)).float()
    return lambda: functional.grid_sample(
        as_floats(tensor), functional.affine_grid(about_centre, tensor.shape, False), "bilinear", "border", False
    )


def kornia_warp(images):
    tensor, thetas = as_tensor(images), torch.from_numpy(random_turns(images)[1]).float()
    return lambda: kornia.geometry.warp_affine(as_floats(tensor), thetas, images.shape[1:3], padding_mode="border")


def torchvision_warp(images):
    pairs = list(zip(as_tensor(images), random_turns(images)[0], strict=True))
    return lambda: [
        vision.affine(image, angle, shift, scale, [0, 0], vision.InterpolationMode.BILINEAR)
        for image, (angle, scale, *shift) in pairs
    ]


AFFINE = albumentations.Affine((0.88, 1.12), None, (-2, 2), (-15, 15), border_mode=cv2.BORDER_REPLICATE, p=1)
WARP = warpers() | {
    "torch": torch_warp,
    "kornia": kornia_warp,
    "torchvision": torchvision_warp,
    "albumentations": each(lambda image: AFFINE(image=image)),
}


def fused_batch(images):
    """Both sides draw a warp and a tone per picture, and apply luma, local contrast and standardising."""
    ranges = kernels.PictureAugmentation(rotation=15, scale=0.12, shift=0.06, brightness=0.2, contrast=0.2)
    features = kernels.PictureFeatures(standardize=True, colour=False)
    return partial(kernels.picture_batch, images, np.random.default_rng(2).permutation(len(images)), ranges, features)


def opencv_batch(images):
    (count, height, width), rng = images.shape[:3], np.random.default_rng(2)
    indices = rng.permutation(count)

    def run():
        out = np.empty((count, height, width), np.float32)
        draws = rng.uniform(-1, 1, (count, 6)) * (15, 0.12, 2, 2, 0.2, 20) + (0, 1, width / 2, height / 2, 1, 0)
        for sample, index, (angle, scale, x, y, gain, offset) in zip(out, indices, draws.tolist(), strict=True):
            grey = cv2.cvtColor(images[index], cv2.COLOR_RGB2GRAY)
            matrix = cv2.getRotationMatrix2D((x, y), angle, scale)
            warped = cv2.warpAffine(grey, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
            opencv_standardize(opencv_local_contrast(cv2.convertScaleAbs(warped, alpha=gain, beta=offset)), sample)

    return run


FUSED_BATCH = {"foveal": fused_batch, "OpenCV": opencv_batch}


def opencv_standardize(image, out=None):
    mean, deviation = (value.item() for value in cv2.meanStdDev(image.reshape(len(image), -1)))
    gain = 1 / max(deviation, 1e-4)
    return cv2.addWeighted(image, gain, image, 0, -mean * gain, out, cv2.CV_32F)


def opencv_jitter(images):
    """Brightness 1.1, contrast 0.9 and saturation 1.2, as one matrix. Only its offset depends on the picture."""
    matrix = np.hstack([(1.2 * np.eye(3) - 0.2 * LUMA) * 0.99, np.zeros((3, 1))])

    def jitter(image):
        matrix[:, 3] = 0.11 * cv2.mean(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))[0]
        return cv2.transform(image, matrix)

    return each(jitter)(images)


def opencv_gamma(images):
    if images.dtype != np.uint8:
        return each(lambda image: cv2.pow(image, 0.8))(images)
    table = ((np.arange(256) / 255) ** 0.8 * 255 + 0.5).astype(np.uint8)
    return each(lambda image: cv2.LUT(image, table))(images)


def resizers(size_for):
    def contender(name):
        def prepare(images):
            height, width = size = size_for(*images.shape[1:3])
            method = cv2.INTER_AREA if width < images.shape[2] else cv2.INTER_LINEAR
            return {
                "foveal": whole(kernels.resize, size),
                "OpenCV": each(lambda image: cv2.resize(image, (width, height), interpolation=method)),
                "torchvision": whole(lambda images: vision.resize(as_tensor(images), size)),
                "Pillow": each(lambda image: Image.fromarray(image).resize((width, height), Image.BILINEAR)),
            }[name](images)

        return prepare

    return {name: contender(name) for name in ("foveal", "OpenCV", "torchvision", "Pillow")}


def beside_opencv(ours, theirs):
    return {"foveal": ours, "OpenCV": each(theirs)}


def blurrers(size, sigma):
    return beside_opencv(whole(kernels.blur, size, sigma), lambda image: cv2.GaussianBlur(image, (size, size), sigma))


def cases(work, contenders, formats, sizes=FEWER_SIZES, goals=(2, 2)):
    """`goals` are for batches of small pictures, and for large ones. A single small picture's is always 2."""
    for pixel_format in formats:
        for size in sizes:
            goal = 2 if size.startswith("one") else goals[max(SHAPES[size][1:]) > 64]
            for name in [*contenders, *["memory"] * (max(SHAPES[size][1:]) > 64)]:
                case = f"{work}, {pixel_format}", size, pixel_format, contenders, name, goal
                yield pytest.param(*case, id=f"{work}, {pixel_format}, {size}, {name}".replace("×", "x"))


CASES = [
    *cases("local contrast", LOCAL_CONTRAST, [FLOAT_GREY, RGB], SHAPES, (8, 3)),
    *cases("fused batch", FUSED_BATCH, [RGB], ["32×32"], (6, 2)),
    *cases("fused batch", FUSED_BATCH, [RGB], ["50×47", "64×64"]),
    *cases("warp", WARP, [GREY, RGB, FLOAT_GREY], SHAPES, (4, 2)),
    *cases("warp at any angle", warpers(180), [RGB, FLOAT_RGB]),
    *cases("warp in perspective", warpers(perspective=True), [RGB]),
    *cases("warp to the nearest pixel", warpers(interpolation="nearest"), [GREY]),
    *cases("blur, 5×5", blurrers(5, 1), [RGB, FLOAT_GREY]),
    *cases("blur, 21×21", blurrers(21, 4), [RGB, FLOAT_GREY]),
    *cases("resize to 28×28", resizers(lambda *_: (28, 28)), [RGB, FLOAT_GREY]),
    *cases("resize by 0.43", resizers(lambda height, width: (int(height * 0.43), int(width * 0.43))), [RGB]),
    *cases("resize by half", resizers(lambda height, width: (height // 2, width // 2)), [RGB]),
    *cases("resize by 1.4", resizers(lambda height, width: (int(height * 1.4), int(width * 1.4))), [RGB, FLOAT_GREY]),
    *cases(
        "luma", beside_opencv(whole(kernels.luma), partial(cv2.cvtColor, code=cv2.COLOR_RGB2GRAY)), [RGB, FLOAT_RGB]
    ),
    *cases("standardize", beside_opencv(whole(kernels.standardize), opencv_standardize), [RGB, FLOAT_GREY]),
    *cases("jitter of colour", {"foveal": whole(kernels.jitter, 1.1, 0.9, 1.2), "OpenCV": opencv_jitter}, [RGB]),
    *cases("jitter of gamma", {"foveal": whole(kernels.jitter, gamma=0.8), "OpenCV": opencv_gamma}, [RGB, FLOAT_RGB]),
]


@pytest.mark.parametrize(("work", "size", "pixel_format", "contenders", "name", "goal"), CASES)
def test_kernel(race, work, size, pixel_format, contenders, name, goal):
    images = batch_of(SHAPES[size], pixel_format)
    call = moving_memory(images, contenders["foveal"](images)()) if name == "memory" else contenders[name](images)
    race(work, name, call, target=goal, items=len(images), size=size)


@pytest.mark.parametrize("name", ["foveal", "OpenCV"])
@pytest.mark.parametrize(
    ("work", "contenders"), [("warp", WARP), ("local contrast", LOCAL_CONTRAST)], ids=["warp", "contrast"]
)
def test_more_than_the_cache_holds(race, work, contenders, name):
    images = batch_of((15_000, 32, 32), RGB)
    race(f"{work}, 15,000 of 32×32, uint8 RGB", name, contenders[name](images), target=2, items=len(images))
