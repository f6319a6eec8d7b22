import csv
import pickle
import re
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import foveal
from foveal import FovealError
from foveal.data.dataset import ReadOptions
from foveal.data.formats import read
from foveal.data.pictures import rgb_at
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
    with pytest.raises(FovealError, match="ClassId"):
        read(tmp_path).with_test(read(tmp_path))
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
    features = np.random.default_rng(0).integers(0, 256, (239, 2, 2, 3), np.uint8)
    (tmp_path / "train.p").write_bytes(pickle.dumps({"features": features, "labels": labels}))
    rows = with_validation(read(tmp_path), None, 0).splits["validation"].rows
    assert list(rows[:30]) == list(range(30))
    assert len(rows) == 60 and (rows[30] - 119) % 30 == 0 and rows[-1] == rows[30] + 29


def write_signs(root, tracks, frames):
    """Two classes in the official layout."""
    for label in (1, 14):
        (folder := root / f"{label:05}").mkdir(parents=True)
        names = [f"{track:05}_{frame:05}.ppm" for track in tracks for frame in range(frames)]
        for name in names:
            Image.new("RGB", (9, 9)).save(folder / name)
        rows = "".join(f"{name};9;9;1;2;7;6;{label}\n" for name in names)
        (folder / f"GT-{label:05}.csv").write_text(f"Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId\n{rows}")
    return root


def test_only_the_german_set_gets_its_signs_names(tmp_path):
    assert read(write_signs(tmp_path / "german", [0], 30)).classes.labels == ("Speed limit (30km/h)", "Stop")
    belgian = read(write_signs(tmp_path / "belgian", [25, 1153], 3))
    assert (belgian.classes.labels, belgian.format) == (("1", "14"), "pictures in GTSRB's official layout")
    (tmp_path / "chinese").mkdir()
    Image.new("RGB", (9, 9)).save(tmp_path / "chinese/014_0001.png")
    (tmp_path / "chinese/Train.csv").write_text("Roi.X1,ClassId,Path\n1,14,014_0001.png\n")
    assert read(tmp_path / "chinese").classes.labels == ("14",)
    content = {"features": np.zeros((47, 2, 2, 3), np.uint8), "labels": np.repeat([1, 14], [30, 17])}
    (tmp_path / "train.p").write_bytes(pickle.dumps(content))
    assert read(tmp_path / "train.p").classes.labels == ("1", "14")


def test_crop_cuts_each_picture_to_its_box(real_data):
    data = real_data("formats/gtsrb-kaggle")
    split = read(data, ReadOptions(crop=True)).splits["test"]
    with open(data / "Test.csv") as file:
        rows = list(csv.DictReader(file))
    for row, taken, prepared in zip(rows, split.samples.take(split.rows), rgb_at(split.samples, 16), strict=True):
        left, top, right, bottom = (int(row[f"Roi.{edge}"]) for edge in ("X1", "Y1", "X2", "Y2"))
        expected = Image.open(data / row["Path"]).crop((left, top, right + 1, bottom + 1))
        np.testing.assert_array_equal(taken, expected)
        np.testing.assert_allclose(prepared, expected.resize((16, 16), Image.Resampling.BILINEAR), atol=1)


def test_a_cropped_run_is_scored_on_crops(tmp_path):
    data = write_signs(tmp_path / "data", range(3), 4)
    for i, path in enumerate(sorted(data.glob("*/*.ppm"))):  # the pictures differ only outside their boxes
        ImageOps.expand(Image.new("RGB", (7, 7)), 1, (i + 200 * (path.parent.name == "00014"),) * 3).save(path)
    run = foveal.train(data, tmp_path / "run", crop=True, epochs=1, config={"model": "small", "size": 8})
    assert run.metrics["accuracy"] == foveal.evaluate(run.model, data, crop=True)["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("box", "message"),
    [("1;2;;6", "line 2: 1, 2, , 6 is not a box"), ("7;2;1;6", "line 2: .* not a box"), ("9;2;12;6", "lies outside")],
)
def test_a_bad_box_matters_only_when_cropping(tmp_path, box, message):
    table = write_signs(tmp_path, [0], 1) / "00001/GT-00001.csv"
    table.write_text(table.read_text().replace("1;2;7;6", box))
    assert len(read(tmp_path).splits["train"]) == 2
    with pytest.raises(FovealError, match=message):
        rgb_at(read(tmp_path, ReadOptions(crop=True)).splits["train"].samples, 8)


def test_data_without_boxes_cannot_be_cropped(shape_folders):
    with pytest.raises(FovealError, match="no boxes"):
        read(shape_folders, ReadOptions(crop=True))


def test_the_competition_edition_is_told_from_the_final_one(tmp_path):
    content = {"features": np.zeros((26_640, 1, 1, 3), np.uint8), "labels": np.arange(26_640) // 30 % 43}
    (tmp_path / "train.p").write_bytes(pickle.dumps(content))
    assert str(read(tmp_path)) == "GTSRB (Udacity layout, competition edition): 43 classes; 26,640 samples"
