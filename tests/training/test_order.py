import numpy as np
import pytest
from training_parts import new_task

from foveal.data.dataset import Split


def test_a_batch_mixes_the_files_as_independent_draws_would(write_doodles, tmp_path):
    task, _ = new_task(write_doodles(tmp_path, ["circle", "cross"], 3), model="doodle")
    labels = np.repeat(np.arange(345, dtype=np.int32), 1024)  # as stored: one word after another
    first, second = (task.order(Split(None, labels, np.arange(len(labels))), epoch) for epoch in (0, 1))
    np.testing.assert_array_equal(np.sort(first), np.arange(len(labels)))
    words = [len(set(batch)) for batch in labels[first].reshape(-1, 384).tolist()]
    assert np.mean(words) == pytest.approx(345 * (1 - (344 / 345) ** 384), rel=0.01)
    assert abs(np.corrcoef(np.argsort(first), np.argsort(second))[0, 1]) < 0.01
