"""Class folders, tables, archives and arrays."""

import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tiny_files import write_files

from foveal import FovealError
from foveal.data.dataset import ReadOptions
from foveal.data.formats import read
from foveal.data.pictures import rgb_at

FILES = {"cat/a b.png": "cat", "cat/c.PNG": "cat", "chèvre/d.bmp": "chèvre"}


def listing(dataset, split="train"):
    split = dataset.splits[split]
    names = ["/".join(Path(split.samples.name(row)).parts[-2:]) for row in split.rows]
    return dict(zip(names, [dataset.classes.labels[label] for label in split.labels[split.rows]], strict=True))


def test_litter_and_notes_beside_class_folders_change_nothing(tmp_path):
    write_files(tmp_path / "download/pets", *FILES)
    for litter in ("README.txt", "pets/.DS_Store", "pets/cat/Thumbs.db", "pets/cat/._c.PNG", "pets/cat/notes.txt"):
        (tmp_path / "download" / litter).write_text("litter")
    write_files(tmp_path / "download/__MACOSX", "pets/x.png")
    assert listing(read(tmp_path)) == FILES


def test_split_folders_are_matched_by_name_whatever_they_lack(tmp_path):
    write_files(
        tmp_path, "Training/2/a.png", "Training/10/a.png", "Training/3/a.png", "val/00010/b.png", "TEST/3/c.png"
    )
    (tmp_path / "val/2").mkdir()
    dataset = read(tmp_path)
    assert dataset.classes.ids == (2, 3, 10)
    assert (listing(dataset, "validation"), listing(dataset, "test")) == ({"00010/b.png": "10"}, {"3/c.png": "3"})


def test_a_class_may_be_called_train(tmp_path):
    assert read(write_files(tmp_path, "train/a.png", "car/a.png")).classes.labels == ("car", "train")


def test_an_unlabelled_test_folder_is_left_out(tmp_path):
    dataset = read(write_files(tmp_path, "train/cat/a.png", "train/dog/a.png", "test/x.png"))
    assert (dataset.classes.labels, list(dataset.splits)) == (("cat", "dog"), ["train"])


def test_a_class_that_training_lacks_is_named(tmp_path):
    with pytest.raises(FovealError, match="no class 'owl'"):
        read(write_files(tmp_path, "train/cat/a.png", "train/dog/a.png", "test/owl/a.png"))


def test_classes_can_be_chosen(tmp_path):
    dataset = read(write_files(tmp_path, *FILES, "dog/e.png"), ReadOptions(classes=("DOG", "chèvre")))
    assert listing(dataset) == {"chèvre/d.bmp": "chèvre", "dog/e.png": "dog"}


def test_a_link_to_its_own_parent_is_refused(tmp_path):
    (write_files(tmp_path, *FILES) / "cat/loop").symlink_to(tmp_path)
    with pytest.raises(FovealError, match="loop: it is a link"):
        read(tmp_path)


def test_unreadable_pictures_are_all_named_and_none_dropped(tmp_path):
    write_files(tmp_path, *FILES)
    (tmp_path / "cat/empty.jpg").touch()
    (tmp_path / "cat/phone.heic").write_bytes(b"ftypheic")
    with pytest.raises(FovealError, match=r"(?s)2 of the pictures.*empty.jpg.*phone.heic"):
        rgb_at(read(tmp_path).splits["train"].samples, 8)


ROWS = "cat/a b.png,cat\ncat/c.PNG,cat\nchèvre/d.bmp,chèvre\n"
TABLES = {
    "clean": "path,label\n" + ROWS,
    "no header": ROWS,
    "excel": "\ufeffsep=;\r\nFile Name;CLASS\r\n" + ROWS.replace(",", ";").replace("\n", "\r\n").replace("/", "\\"),
    "tabs": ("image,category\n" + ROWS).replace(",", "\t"),
    "title and blanks": "My pets, 2026\n\n path , label \n,\n" + ROWS.replace("\n", "\n\n").replace(",", ", "),
    "other case": "path,label\n" + ROWS.replace(".png", ".PNG"),
    "label case": "path,label\n" + ROWS.replace("PNG,cat", "PNG,CAT"),
    "a row for each box": "path,label\n" + ROWS + ROWS.replace("cat/", "./cat/").replace("PNG,cat", "PNG,Cat") + ROWS,
    "bare names": 'label,note,file\ncat,"x, y",a b.png\ncat,,c.PNG\nchèvre,,d.bmp\n',
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_tables_as_people_save_them(tmp_path, text):
    (write_files(tmp_path, *FILES) / "labels.csv").write_bytes(text.encode())
    for data in (tmp_path, tmp_path / "labels.csv"):
        dataset = read(data)
        assert (dataset.format, listing(dataset), len(dataset.splits["train"])) == ("table of pictures", FILES, 3)


def test_a_table_can_give_splits_and_groups(tmp_path):
    text = "path,label,split,group\ncat/a b.png,x,train,1\nchèvre/d.bmp,y,Train,2\ncat/c.PNG,y,test,3\n"
    (write_files(tmp_path, *FILES) / "labels.csv").write_text(text)
    dataset = read(tmp_path)
    assert (listing(dataset, "test"), list(dataset.splits["train"].groups)) == ({"cat/c.PNG": "y"}, ["1", "2"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"path,label\ncat/c.PNG,cat\ngone.png,cat\n", "line 3: gone.png does not exist"),
        (b"path,label\n\ncat/c.PNG,\n", "line 3: the label is missing"),
        (b"path,label\ncat/c.PNG,#N/A\n", "line 2: the label is missing; its cell says #N/A"),
        (b"path,label\ncat/c.PNG,big, fat\n", "line 2: too many cells"),
        (b'path,label\ncat/c.PNG,"cat\ncat/a b.png,cat\n', "line 3"),
        (b"path,label,split\ncat/c.PNG,cat,later\n", "line 2: 'later' is not"),
        (b"path,label\ncat/c.PNG,cat\nc.PNG,dog\n", "line 3: c.PNG is labelled both 'cat' and 'dog'"),
        (b"path,label,split\nc.PNG,cat,val\nc.PNG,cat,train\n", "line 3: c.PNG is listed in both the validation and"),
        (b"path,colour,age\ncat/c.PNG,red,3\n", "header"),
        (b"path,label\n", "no samples"),
        (b"path,label\ncat/c.PNG,ch\xe8vre\n", "not UTF-8"),
    ],
)
def test_a_bad_table_is_named_with_its_cause(tmp_path, content, message):
    (write_files(tmp_path, *FILES) / "labels.csv").write_bytes(content)
    with pytest.raises(FovealError, match=f"labels.csv.*{message}"):
        read(tmp_path / "labels.csv")


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_an_archive_reads_as_its_folder(tmp_path, format):
    write_files(tmp_path / "in/pets", *FILES)
    assert listing(read(shutil.make_archive(tmp_path / "pets", format, tmp_path / "in"))) == FILES


def test_an_archive_leads_to_no_other_file(tmp_path):
    outside = write_files(tmp_path, "secret.png") / "secret.png"
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("labels.csv", f"path,label\n{outside},cat\n")
    with pytest.raises(FovealError, match="outside the archive"):
        read(tmp_path / "table.zip")

    (write_files(tmp_path / "pets", *FILES) / "cat/link.png").symlink_to(outside)
    assert listing(read(shutil.make_archive(tmp_path / "pets", "tar", tmp_path / "pets"))) == FILES
    with tarfile.open(tmp_path / "escape.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../../escaped.png"), io.BytesIO())
    with pytest.raises(FovealError, match="outside"):
        read(tmp_path / "escape.tar")


def test_a_bomb_or_a_broken_archive_is_refused(tmp_path):
    member = tarfile.TarInfo("cat/huge.png")
    member.size = 1 << 32
    (tmp_path / "bomb.tar").write_bytes(member.tobuf() + bytes(1024))
    with pytest.raises(FovealError, match=r"bomb\.tar expands to over"):
        read(tmp_path / "bomb.tar")
    (tmp_path / "page.zip").write_text("<html>")
    with pytest.raises(FovealError, match=r"page\.zip cannot be unpacked"):
        read(tmp_path / "page.zip")


def test_arrays_paths_and_lists_give_the_same_pixels(tmp_path):
    paths = [write_files(tmp_path, *FILES) / name for name in FILES]
    pictures = [Image.open(path) for path in paths]
    for images in (paths, np.array(paths, str), pictures, np.stack(pictures)):
        dataset = read((images, np.array([10.0, 2, 10])))
        split = dataset.splits["train"]
        assert (dataset.classes.ids, list(split.labels)) == ((2, 10), [1, 0, 1])
        np.testing.assert_array_equal(rgb_at(split.samples, 4), np.stack(pictures))


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (np.zeros((2, 8, 8)), [0, 1], "must be uint8"),
        (np.zeros((2, 3, 8, 8), np.uint8), [0, 1], "channels last"),
        (np.zeros((2, 8, 8), np.uint8), [0], "as many labels"),
        (np.zeros((2, 8, 8), np.uint8), [0, np.nan], r"labels\[1\]"),
    ],
)
def test_bad_arrays_are_refused(images, labels, message):
    with pytest.raises(FovealError, match=message):
        read((images, labels))


@pytest.mark.parametrize("options", [ReadOptions(classes=("stripe", "disc")), ReadOptions(per_class=2)])
def test_pictures_that_are_left_out_are_never_decoded(shapes, write_folders, tmp_path, options):
    images, labels = shapes(2)
    (write_folders(tmp_path, images, labels) / "ring/last.png").write_text("broken")
    dataset = read(tmp_path, options)
    train = dataset.splits["train"]
    numbers = [int(Path(train.samples.name(row)).stem) for row in train.rows]
    assert np.array_equal(rgb_at(train.samples, 24)[train.rows], images[numbers])
    assert [dataset.classes.labels[label] for label in train.labels[train.rows]] == [labels[i] for i in numbers]
