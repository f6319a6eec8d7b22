import numpy as np
import pytest
from sklearn import metrics

from foveal.classes import Classes
from foveal.evaluation.tally import Tally


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities, labels = rng.dirichlet(np.ones(6), 500), rng.integers(0, 5, 500)
    tally = Tally(Classes.from_names("abcdef"))
    for rows in np.array_split(np.arange(500), 7):
        tally.add(probabilities[rows], labels[rows])
    summary, guesses = tally.summary(), probabilities.argmax(1)

    top = [metrics.top_k_accuracy_score(labels, probabilities, k=k, labels=range(6)) for k in (1, 2, 3)]
    assert (summary["count"], summary["accuracy"], summary["top3"]) == (500, top[0], top[2])
    assert summary["map3"] == pytest.approx(top[0] + (top[1] - top[0]) / 2 + (top[2] - top[1]) / 3)
    np.testing.assert_array_equal(tally.confusion, metrics.confusion_matrix(labels, guesses))
    precision, recall, _, count = metrics.precision_recall_fscore_support(
        labels, guesses, average=None, zero_division=0
    )
    assert summary["per_class"]["b"] == {"id": 1, "count": count[1], "precision": precision[1], "recall": recall[1]}
    assert summary["per_class"]["f"]["recall"] is None


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    tally = Tally(Classes.from_names("ab"))
    tally.add(np.tile([0.9, 0.1], (10, 1)), np.array([0] * 7 + [1] * 3))
    assert tally.summary()["calibration_error"] == pytest.approx(0.2)


def test_a_model_that_cannot_choose_is_not_always_right():
    tally = Tally(Classes.from_names("abcd"))
    tally.add(np.full((4, 4), 0.25), np.arange(4))
    assert tally.summary()["accuracy"] == 0.25


def test_a_blank_drawing_is_a_miss_and_no_guess():
    tally = Tally(Classes.from_names("ab"))
    tally.add(np.zeros((1, 2)), np.array([0]))
    tally.add(np.array([[0, 0], [0.9, 0.1]]), np.array([1, 0]))
    summary = tally.summary()
    assert summary["accuracy"] == summary["top3"] == 1 / 3
    assert summary["per_class"]["a"] == {"id": 0, "count": 2, "precision": 1, "recall": 0.5}
