"""What `doodles` knows of TU-Berlin's sketches as it is, and after fine-tuning. Each of those is three seeds.

python bench/from_doodles.py
"""

import os
import tempfile
from pathlib import Path

import numpy as np

import foveal
from foveal.data import formats

DATA = Path(os.environ["FOVEAL_DATA"], "tuberlin40")
NEW = ("comb", "present", "tomato", "wine-bottle")  # no word of Quick, Draw! names these


def as_it_is(dataset):
    model, test = foveal.load("doodles"), dataset.splits["test"]
    words = [model.classes.find(label.replace("-", " ")) for label in dataset.classes.labels]
    rows = np.array([row for row in test.rows if words[test.labels[row]] is not None])
    truth, scores = (
        np.array([words[label] for label in test.labels[rows]]),
        model.probabilities(test.samples.take(rows)),
    )
    shared = np.unique(truth)
    among_all, among_shared = scores.argmax(1) == truth, shared[scores[:, shared].argmax(1)] == truth
    print(f"{len(shared)} shared words: {among_all.mean():.1%} among all, {among_shared.mean():.1%} among themselves")


def tuned(dataset, per_class):
    test, figures = dataset.splits["test"], []
    is_new = np.isin(np.array(dataset.classes.labels)[test.labels[test.rows]], NEW)
    for seed in range(3):
        with tempfile.TemporaryDirectory() as folder:
            run = foveal.train(DATA, folder, from_="doodles", per_class=per_class, seed=seed)
        right = run.model.probabilities(test.samples.take(test.rows)).argmax(1) == test.labels[test.rows]
        figures.append([right.mean(), right[is_new].mean(), run.metrics["training_seconds"]])
    accuracy, of_new, seconds = np.mean(figures, 0)
    print(f"{per_class or 'all'} a class: {accuracy:.1%}, new words {of_new:.1%}, {seconds:.0f} s of training")


if __name__ == "__main__":
    as_it_is(tuberlin := formats.read(DATA))
    tuned(tuberlin, 10)
    tuned(tuberlin, None)
