"""How long a model takes to answer."""

import statistics
import time
from collections.abc import Callable

from foveal.data.dataset import Split
from foveal.data.pixels import Pixels, as_pixels
from foveal.drawings import Drawings
from foveal.runtime.classifier import Classifier

SECONDS = 0.03


def median_seconds(call: Callable[[], object]) -> float:
    """Of as many calls as fit in a moment of processor time, and at least three."""
    times: list[float] = []
    end = time.process_time() + SECONDS  # by the wall clock, one pause would leave only the first, cold calls
    while len(times) < 3 or time.process_time() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def first_sample(split: Split) -> Drawings | Pixels:
    """Decoded, so that timing leaves that out."""
    sample = split.samples.take(split.rows[:1])[0]
    return sample if isinstance(sample, Drawings) else as_pixels(sample)


def latency(model: Classifier, split: Split) -> float:
    """Seconds for `predict` on the split's first sample."""
    sample = first_sample(split)
    return median_seconds(lambda: model.predict(sample))
