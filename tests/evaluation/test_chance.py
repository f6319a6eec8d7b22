import numpy as np
import pytest

from foveal.classes import Classes
from foveal.evaluation.chance import near_chance
from foveal.evaluation.tally import Tally


@pytest.mark.parametrize(
    ("labels", "guesses", "expected"),
    [
        ([0] * 990 + [1] * 10, [0] * 1000, True),
        ([0, 1] * 500, [0, 1] * 260 + [1, 0] * 240, True),
        ([0, 1] * 500, [0, 1] * 350 + [1, 0] * 150, False),
        ([0, 1], [0, 1], False),
    ],
)
def test_near_chance(labels, guesses, expected):
    tally = Tally(Classes(("a", "b")))
    tally.add(np.eye(2, dtype=np.float32)[guesses], np.array(labels))
    assert bool(near_chance(tally.summary())) == expected
