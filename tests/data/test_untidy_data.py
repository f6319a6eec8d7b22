"""Layouts that could pass for something else, and damage that could pass unnoticed."""

import json
import shutil

import numpy as np
import pytest
from tiny_files import write_files

from foveal import FovealError
from foveal.data.formats import read


def pets_in(root, *folders):
    return write_files(root, *(f"{folder}/{label}/a.png" for folder in folders for label in ("cat", "dog")))


@pytest.mark.parametrize(
    "names",
    [
        *(("seg_train", "seg_test"), ("Training Set", "Test Set"), ("train2017", "test2017")),
        *(("trainset", "testset"), ("TrainingData", "TestData"), ("petsTrain", "petsTest"), ("train", "eval")),
    ],
)
def test_split_folders_may_share_the_rest_of_their_names(tmp_path, names):
    dataset = read(pets_in(tmp_path, *names))
    assert (dataset.classes.labels, list(dataset.splits)) == (("cat", "dog"), ["train", "test"])


@pytest.mark.parametrize(("other", "meant"), [("val", "test"), ("test", "validation")])
def test_eval_is_whichever_split_is_lacking(tmp_path, other, meant):
    assert read(pets_in(tmp_path, "train", "eval", other)).splits[meant].samples.name(0).endswith("eval/cat/a.png")


@pytest.mark.parametrize("others", [("holdout/cat/a.png", "holdout/dog/a.png"), ("test1/a.png",)])
def test_a_folder_that_could_be_a_split_or_a_class_is_refused(tmp_path, others):
    with pytest.raises(FovealError, match="train could be a split or a class"):
        read(write_files(pets_in(tmp_path, "train"), *others))


@pytest.mark.parametrize("name", ["sample_submission.csv", "predictions.csv"])
def test_a_table_of_the_test_pictures_is_not_trained_on(tmp_path, name):
    write_files(pets_in(tmp_path, "train"), "test/1.png", "test/2.png")
    (tmp_path / name).write_text("file,label\n1.png,x\n2.png,y\n")
    assert (read(tmp_path).format, read(tmp_path).classes.labels) == ("class folders", ("cat", "dog"))
    assert read(tmp_path / name).classes.labels == ("x", "y")


def test_kaggles_sample_is_no_second_table(tmp_path):
    write_files(tmp_path, "1.png", "2.png", "3.png")
    (tmp_path / "train.csv").write_text("file,label\n1.png,x\n2.png,y\n")
    (tmp_path / "sampleSubmission.csv").write_text("file,label\n3.png,z\n")
    assert read(tmp_path).classes.labels == ("x", "y")


def test_classes_may_have_a_splits_word_in_their_names(tmp_path):
    assert len(read(write_files(tmp_path, "train station/a.png", "test tube/a.png")).classes) == 2


def test_notes_on_each_picture_and_stray_tables_change_nothing(tmp_path, capsys):
    write_files(tmp_path, "cat/a.png", "cat/a.json", "dog/b.png", "dog/b.png.json")
    (tmp_path / "credits.csv").write_bytes("Photos;Renée\n".encode("cp1252"))
    assert (str(read(tmp_path)), capsys.readouterr().err) == ("class folders: 2 classes; 2 samples", "")


@pytest.mark.parametrize(
    ("names", "warning"),
    [
        (["cat/a.png", "dog/a.png", "dog/download"], "such as dog/download"),
        (["cat/a.png", "dog/a.png", "dog/b.svg"], "such as dog/b.svg"),
        (["cat/a.svg", "dog/a.svg", "owl/a.png"], "ignoring owl"),
        (["cat.ndjson", "cat.npy", "dog.ndjson", "owl.npy"], "1 other words, such as owl.npy"),
        (["train/a/a.png", "train/b/a.png", "car/c/a.png", "car/d/a.png"], "train/a for samples of the class 'train'"),
        (["cat/test/a.png", "cat/train/a.png", "dog/train/a.png"], "cat/test for samples of the class 'cat'"),
    ],
)
def test_nothing_is_left_out_or_guessed_at_in_silence(tmp_path, capsys, names, warning):
    read(write_files(tmp_path, *names))
    assert warning in capsys.readouterr().err


def test_signs_whose_table_is_lost_are_reported(tmp_path, capsys):
    write_files(tmp_path, "00000/00000_00000.ppm", "00001/00000_00000.ppm")
    (tmp_path / "00000/GT-00000.csv").write_text("Filename;Roi.X1;ClassId\n00000_00000.ppm;1;0\n")
    read(tmp_path)
    assert "no GT table lists, such as 00001/00000_00000.ppm" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("heading", "labels", "warning"), [("Split", ("cat", "dog"), "no label column"), ("breed", ("x", "y"), "'breed'")]
)
def test_a_second_column_is_not_silently_taken_for_labels(tmp_path, capsys, heading, labels, warning):
    write_files(tmp_path, "cat/a.png", "dog/b.png")
    (tmp_path / "list.csv").write_text(f"path,{heading}\ncat/a.png,x\ndog/b.png,y\n")
    assert read(tmp_path).classes.labels == labels and warning in capsys.readouterr().err


def test_a_table_in_utf16_reads_alike_and_another_encoding_is_placed(tmp_path):
    table = write_files(tmp_path, "a.png", "b.png") / "labels.csv"
    text = "path\tlabel\r\na.png\tcat\r\nb.png\tchèvre\r\n"
    table.write_bytes(text.encode("utf-16"))
    assert read(tmp_path).classes.labels == ("cat", "chèvre")
    table.write_bytes(text.encode("cp1252"))
    with pytest.raises(FovealError, match=r"labels\.csv, line 3: .*not UTF-8"):
        read(tmp_path)


@pytest.mark.parametrize("format", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_a_cut_or_damaged_archive_never_gives_fewer_samples(tmp_path, format):
    pets = write_files(tmp_path / "pets", "cat/a.png", "cat/b.png", "dog/c.png")
    path = tmp_path / shutil.make_archive(tmp_path / "pets", format, pets)
    whole = path.read_bytes()
    for place in range(0, len(whole), 512 if format == "tar" else 29):
        for content in (whole[:place], whole[:place] + b"\xff" + whole[place + 1 :]):
            (damaged := path.with_name(f"{place}-{len(content)}-{path.name}")).write_bytes(content)
            try:
                assert len(read(damaged).splits["train"]) == 3
            except FovealError as error:
                assert damaged.name in str(error)


def test_a_damaged_sketch_rnn_file_is_named(tmp_path):
    np.savez_compressed(tmp_path / "cat.npz", train=np.array([np.zeros((2, 3)), np.ones((1, 3))], object))
    whole = (tmp_path / "cat.npz").read_bytes()
    for place in range(len(whole) - 80, len(whole)):  # the zip's directory
        (tmp_path / "cat.npz").write_bytes(whole[:place] + b"\x7f" + whole[place + 1 :])
        try:
            assert len(read(tmp_path / "cat.npz").splits["train"]) == 2
        except FovealError as error:
            assert "cat.npz" in str(error)


def test_a_stray_tfrecord_does_not_make_mesh_data(shapes, write_folders, write_doodles, tmp_path, capsys):
    for data in (write_folders(tmp_path / "a", *shapes(2)), write_doodles(tmp_path / "b", ["cat", "dog"], 2)):
        clean = str(read(data))
        (data / "train.tfrecord").write_bytes(b"another tool's")
        assert str(read(data)) == clean and "ignoring TFRecords such as train.tfrecord" in capsys.readouterr().err


def test_a_table_with_unknown_headings_is_not_passed_over_in_silence(tmp_path, capsys):
    write_files(tmp_path, "day1/a.png", "day2/b.png")
    (tmp_path / "labels.csv").write_text("filename,sign,photographer\nday1/a.png,stop,x\nday2/b.png,yield,x\n")
    read(tmp_path)
    assert "labels.csv: ignoring it" in capsys.readouterr().err
    (tmp_path / "labels.csv").write_text("image_id,label,photographer\na,stop,x\nb,yield,x\n")
    assert read(tmp_path).classes.labels == ("stop", "yield")


def test_records_may_call_their_word_a_label_and_twin_spellings_are_pointed_out(tmp_path, capsys):
    lines = [json.dumps({"label": word, "drawing": [[[0, 9], [0, 9]]]}) for word in ("Cat", "cat", "dog")]
    (path := tmp_path / "mine.ndjson").write_text("\n".join(lines))
    assert read(path).classes.labels == ("Cat", "cat", "dog")
    assert "'Cat' and 'cat' are two classes" in capsys.readouterr().err


def test_one_colour_picture_is_not_taken_for_many_bitmaps(tmp_path):
    np.save(tmp_path / "cat.npy", np.ones((64, 64, 3), np.uint8))
    with pytest.raises(FovealError, match=r"uint8 \[64, 64, 3\]"):
        read(tmp_path)
