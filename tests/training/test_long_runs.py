import numpy as np
import torch
from torch.nn import functional

from foveal.data import formats
from foveal.training import clutter, picture_defaults
from foveal.training.pictures import PictureRecipe, PictureTask
from foveal.yaml_files import convert

LONG = {"epochs": 20_000}


def dataset(labels):
    return formats.read((np.random.default_rng(0).integers(0, 256, (20, 16, 16, 3), np.uint8), labels * 5))


def test_only_signs_whose_mirror_image_is_a_class_are_mirrored():
    signs = dataset(["Keep left", "Keep right", "Turn left ahead", "Yield"])
    mirror = picture_defaults.defaults(signs, "best", LONG)["mirror"]
    assert mirror == {"Yield": "Yield", "Keep left": "Keep right", "Keep right": "Keep left"}
    assert picture_defaults.defaults(dataset([11, 12, 38, 39]), "best", LONG)["mirror"] == {}
    assert "mirror" not in picture_defaults.defaults(signs, "best", LONG | {"model": "lenet"})


def test_scenes_are_taught_as_no_class_at_all(monkeypatch):
    monkeypatch.setattr(clutter, "MOST", 20)
    data = dataset(list("abcd"))
    settings = picture_defaults.defaults(data, "best", LONG) | {"distractors": 0.5, "label_smoothing": 0}
    task, train = PictureTask(convert(settings, PictureRecipe, "settings"), data.classes), data.splits["train"]
    _, target = task.feeder(train)(task.order(train, 0), 0)
    assert np.bincount(target + 1).tolist() == [10, 5, 5, 5, 5]

    logits = torch.randn(30, 4, generator=torch.Generator().manual_seed(0))
    wanted = torch.where(target[:, None] < 0, 0.25, functional.one_hot(target.clamp(min=0)))
    expected = functional.kl_div(logits.log_softmax(1), wanted, reduction="batchmean")
    torch.testing.assert_close(task.loss(logits, target), expected)


def test_overlays_leave_most_of_the_middle_in_view():
    overlays = clutter.overlays(300, 32, seed=1)
    np.testing.assert_array_equal(overlays, clutter.overlays(300, 32, seed=1))
    middles = overlays[:, 8:24, 8:24]
    # Backlight dims the middle evenly, which the normalisation of contrast undoes.
    dimmed = (middles[..., :3] == 0).all(3) & (middles[..., 3] < 248)
    hidden = ((middles[..., 3] > 230) & ~dimmed).mean((1, 2))
    assert (dimmed & (middles[..., 3] > 230)).all((1, 2)).any()
    assert hidden.max() < 0.6 and 0.01 < hidden.mean() < 0.1
