import numpy as np
import pytest
from sklearn import metrics

from foveal.evaluation.curves import ThresholdCounts
from foveal.evaluation.mesh import mean_iou
from foveal.evaluation.seeker import SeekerTally
from foveal.mesh import MeshSpec
from foveal.mesh.labels import Seeker


@pytest.fixture(scope="module")
def scored():
    rng = np.random.default_rng(0)
    truth = np.eye(3, dtype=bool)[rng.integers(3, size=4000)]
    odds = np.exp(3 * truth + 2 * rng.normal(size=truth.shape))
    probabilities, counts = (odds / odds.sum(1, keepdims=True)).astype(np.float32), ThresholdCounts(3)
    probabilities[:2] = np.eye(3)[:2]
    counts.add(probabilities[:1000], truth[:1000])
    counts.add(probabilities[1000:], truth[1000:])
    return probabilities, truth, counts


def test_curves_agree_with_scikit_learn(scored):
    probabilities, truth, counts = scored
    p, y, curves = probabilities[:, 1], truth[:, 1], {(c.x_name, c.y_name): c.points for c in counts.curves(1)}
    assert len(curves) == 9
    assert all(500 < len(points) <= 1000 for points in curves.values())
    assert counts.average_precision(1) == pytest.approx(metrics.average_precision_score(y, p), abs=1e-3)
    roc = curves["false_positive_rate", "recall"]
    assert metrics.auc(roc[:, 0], roc[:, 1]) == pytest.approx(metrics.roc_auc_score(y, p), abs=1e-3)
    references = {
        "precision": metrics.precision_score,
        "recall": metrics.recall_score,
        "f1": metrics.f1_score,
        "matthews": metrics.matthews_corrcoef,
        "informedness": lambda y, said: metrics.balanced_accuracy_score(y, said, adjusted=True),
        "markedness": lambda y, said: metrics.balanced_accuracy_score(said, y, adjusted=True),
    }
    for name, reference in references.items():
        threshold, value, _ = curves["threshold", name][400]
        assert value == pytest.approx(reference(y, p >= threshold), abs=1e-3)


def test_mean_iou_agrees_with_scikit_learn_and_passes_over_an_unseen_class(scored):
    said, true = scored[0].argmax(1), scored[1].argmax(1)
    confusion = metrics.confusion_matrix(true, said, labels=range(4))
    assert mean_iou(confusion) == pytest.approx(metrics.jaccard_score(true, said, average="macro"))


def test_offsets_are_judged_by_the_candidate_nearest_the_prediction():
    tally = SeekerTally(Seeker(2), MeshSpec(radius=1))
    predicted = np.float32([[0.1, 0], [0.4, 0.4], [0.6, 0], [0.9, 0]])
    true = np.float32([[0.2, 0], [0.4, 1.5], [0.3, 0], [3, 0]])
    tally.add_offsets(predicted, np.stack([true, np.full((4, 2), -5, np.float32)], axis=1))
    scores = tally.summary()["offsets"]
    assert scores["0.5"] == pytest.approx({"precision": 0.5, "recall": 0.5, "stddev": np.hypot(0.1, 0.6)})
    assert scores["0.75"] == pytest.approx({"precision": (2 / 3 + 1) / 2, "recall": 0.75, "stddev": np.sqrt(0.46 / 2)})
    assert (tally.hourglass.sum(), tally.hourglass[950, 1000]) == (8, 1)


def test_each_object_is_found_once():
    tally = SeekerTally(Seeker(2), MeshSpec(radius=1))
    tally.add_finds(np.array([[0.2, 5, 9], [0.1, 5, 9], [5, 0.4, 9], [9, 9, 1.1]]))
    tally.add_finds(np.zeros((1, 0)))
    tally.add_finds(np.zeros((0, 2)), beyond_mesh=np.array([False, True]))
    scores = tally.summary()
    assert (scores["found"], scores["false_finds"], scores["median_error"]) == pytest.approx((2 / 4, 3 / 5, 0.3))
