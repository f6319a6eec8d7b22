import csv
import pickle
import re
import shutil

import numpy as np
import pytest

from foveal import FovealError
from foveal.data.formats import read
from foveal.data.splits import with_validation
from foveal.evaluation import scored_splits


@pytest.fixture(scope="module")
def official(real_data):
    return read(real_data("gtsrb"))


def tracks(split):
    names = (split.samples.name(row) for row in split.rows.tolist())
    return {re.search(r"(\d+)/(?:\d{5}_)?(\d{5})_\d{5}\.", name).groups() for name in names}


def test_the_official_layout_is_whole_and_named(official, real_data):
    assert str(official) == "GTSRB (official layout, final edition): 43 classes; 39,209 train, 12,630 test"
    with open(real_data("gtsrb/signnames.csv")) as file:
        names = {int(row["ClassId"]): row["SignName"] for row in csv.DictReader(file)}
    assert dict(zip(official.classes.ids, official.classes.labels, strict=True)) == names
    test = official.splits["test"]
    assert (test.samples.name(0)[-9:], test.labels[0]) == ("00000.ppm", 16)


@pytest.mark.parametrize("seed", [0, 1])
def test_validation_shares_no_track_with_training(official, seed):
    splits = with_validation(official, None, seed).splits
    assert not tracks(splits["train"]) & tracks(splits["validation"])
    has_ten_tracks = official.splits["train"].counts(43) >= 300
    np.testing.assert_array_equal(splits["validation"].counts(43) > 0, has_ten_tracks)
    assert len(splits["train"]) + len(splits["validation"]) == 39_209


def test_test_pictures_without_their_labels_are_not_scored(real_data, tmp_path):
    for name in ("00000", "00019"):
        shutil.copytree(
            real_data(f"gtsrb/Final_Training/Images/{name}"), tmp_path / "GTSRB/Final_Training/Images" / name
        )
    (images := tmp_path / "GTSRB/Final_Test/Images").mkdir(parents=True)
    shutil.copy(real_data("gtsrb/Final_Test/Images/00000.ppm"), images)
    (images / "GT-final_test.test.csv").write_text("Filename;Width;Height;Roi.X1\n00000.ppm;32;32;4\n")
    with pytest.raises(FovealError, match="ClassId"):
        scored_splits(read(tmp_path))
    (tmp_path / "GT-final_test.csv").write_text("Filename;Width;Height;Roi.X1;ClassId\n00000.ppm;32;32;4;19\n")
    assert [list(split.labels) for split in scored_splits(read(tmp_path))] == [[1]]


def test_the_kaggle_layout(real_data, tmp_path):
    dataset = read(real_data("formats/gtsrb-kaggle"))
    assert (str(dataset), dataset.classes.ids) == ("GTSRB (Kaggle layout): 2 classes; 120 train, 36 test", (2, 10))
    copy = shutil.copytree(real_data("formats/gtsrb-kaggle"), tmp_path / "copy")
    (copy / "Train.csv").write_text((copy / "Train.csv").read_text().replace(",Train/", ",/code/Train/"))
    assert str(read(copy)) == str(dataset)


def test_the_udacity_pickles(real_data):
    dataset = read(real_data("formats/gtsrb-udacity"))
    for name, file in (("train", "train.p"), ("validation", "valid.p"), ("test", "test.p")):
        expected, split = pickle.loads(real_data(f"formats/gtsrb-udacity/{file}").read_bytes()), dataset.splits[name]
        np.testing.assert_array_equal(split.samples.take(split.rows), expected["features"])
        np.testing.assert_array_equal(np.take(dataset.classes.ids, split.labels), expected["labels"])


def test_a_pickle_without_a_validation_file_is_split_by_track(tmp_path):
    labels = np.repeat([33, 5], [119, 120])
    (tmp_path / "train.p").write_bytes(pickle.dumps({"features": np.zeros((239, 2, 2, 3), np.uint8), "labels": labels}))
    rows = with_validation(read(tmp_path), None, 0).splits["validation"].rows
    assert list(rows[:30]) == list(range(30))
    assert len(rows) == 60 and (rows[30] - 119) % 30 == 0 and rows[-1] == rows[30] + 29
