"""Ways into a run: its task before any step, and a stop part of the way through."""

from contextlib import contextmanager
from unittest import mock

import pytest

from foveal.data import formats
from foveal.training import loop, pipeline, run
from foveal.training.recipe import Choices


def new_task(data, **settings):
    """The task that `foveal.train` would make, and its data set."""
    request, dataset = pipeline.Request(data, None, None, settings, None, None, False, False), formats.read(data)
    return pipeline.new_task(request, dataset, settings, Choices(effort=settings.get("effort", "standard"))), dataset


@contextmanager
def interrupted(step):
    """The run in this block must reach `step`, where it gets Ctrl-C just after its checkpoint is saved."""

    def save_and_stop(folder, checkpoint, save=run.save):
        save(folder, checkpoint)
        if checkpoint.progress.step == step:
            raise KeyboardInterrupt

    always = mock.patch.object(loop, "SAVE_EVERY", 0)
    with always, mock.patch.object(run, "save", save_and_stop), pytest.raises(KeyboardInterrupt):
        yield
