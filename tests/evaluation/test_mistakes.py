import numpy as np

from foveal.evaluation.mistakes import Mistakes


def test_the_worst_mistakes_are_the_most_confident_of_each_kind():
    rng, mistakes = np.random.default_rng(0), Mistakes()
    probabilities, labels = rng.dirichlet([0.3] * 3, 3000).astype(np.float32), rng.integers(3, size=3000)
    for rows in np.array_split(np.arange(3000), 7):
        mistakes.add(probabilities[rows], labels[rows], None, rows)
    pairs = [(truth, guess) for truth in range(3) for guess in range(3) if truth != guess]
    expected = {int(np.argmax(probabilities[:, guess] * (labels == truth))) for truth, guess in pairs}
    assert {mistake.row for mistake in mistakes.worst(6)} == expected


def test_a_blank_drawing_is_not_shown_as_a_guess():
    (mistakes := Mistakes()).add(np.float32([[0, 0], [0.6, 0.4]]), np.array([1, 1]), None, np.arange(2))
    assert [mistake.row for mistake in mistakes.worst(2)] == [1]
