"""Downloads, against a server on loopback."""

import errno
import os
import shutil

import pytest
from command_line import command

import foveal
from foveal import FovealError
from foveal.data import downloads, formats

WORDS = ["cat", "The Eiffel Tower", "t-shirt"]
SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 800"><path d="M1 1 L90 90"/></svg>'
PPM = b"P6 2 2 255\n" + bytes(range(12))
TABLE = "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId\n{};2;2;0;0;1;1;14\n"


@pytest.fixture(autouse=True)
def published(mirror, write_doodles, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_doodles(mirror.folder, WORDS, 40)
    (mirror.folder / "categories.txt").write_text("\r\n".join(WORDS) + "\r\n")
    mirror.publish("tuberlin", {"svg/cat/1.svg": SVG, "svg/dog/2.svg": SVG, "svg/filelist.txt": ""})
    stop = "GTSRB/Final_Training/Images/00014"
    mirror.publish(
        "gtsrb",
        {f"{stop}/00000_00000.ppm": PPM, f"{stop}/GT-00014.csv": TABLE.format("00000_00000.ppm")},
        {"GTSRB/Final_Test/Images/00000.ppm": PPM},
        {"GT-final_test.csv": TABLE.format("00000.ppm")},
    )


@pytest.mark.parametrize(
    ("name", "found", "terms"),
    [
        ("gtsrb", "1 class; 1 train, 1 test", "Stallkamp"),
        ("quickdraw", "3 classes; 120 samples", "CC BY 4.0"),
        ("tuberlin", "2 classes; 2 samples", "Eitz"),
    ],
)
def test_each_set_arrives_ready_to_read_with_its_terms(tmp_path, name, found, terms):
    result = command("download", name)
    assert result.stdout == f"{name}\n" and terms in result.stderr
    assert found in str(formats.read(name)) and terms in (tmp_path / name / "TERMS.txt").read_text()
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_words_and_the_cap(mirror):
    folder = foveal.download("quickdraw", "a/b", words=["the eiffel tower", "cat"], per_word=7, mirror=mirror.address)
    assert sorted(mirror.sent) == ["The Eiffel Tower.ndjson", "cat.ndjson", "categories.txt"]
    whole = (mirror.folder / "cat.ndjson").read_text().splitlines(keepends=True)
    assert (folder / "cat.ndjson").read_text() == "".join(whole[:7])


@pytest.mark.parametrize(
    ("name", "file", "options"),
    [
        ("gtsrb", "GTSRB_Final_Test_GT.zip", {}),
        ("quickdraw", "t-shirt.ndjson", {}),
        ("quickdraw", "t-shirt.ndjson", {"per_word": 30}),
    ],
)
def test_a_broken_download_leaves_no_folder_and_the_next_try_goes_on(mirror, tmp_path, name, file, options):
    mirror.cut.add(file)
    with pytest.raises(FovealError, match=f"{file}: the connection broke"):
        foveal.download(name, **options)
    assert not (tmp_path / name).exists()
    mirror.cut.clear()
    mirror.sent.clear()
    assert formats.read(foveal.download(name, **options)).classes and mirror.sent == [file]


@pytest.mark.parametrize("name", ["quickdraw", "tuberlin"])
def test_an_empty_folder_is_filled_and_not_replaced(tmp_path, monkeypatch, name):
    (out := tmp_path / "out").mkdir()
    monkeypatch.setattr(
        downloads, "bar", lambda *a, bar=downloads.bar, **k: (out / ".DS_Store").touch() or bar(*a, **k)
    )
    before = out.stat().st_ino
    assert formats.read(foveal.download(name, out)).classes and out.stat().st_ino == before
    assert [path.name for path in tmp_path.rglob(".*")] == [".DS_Store"]


@pytest.mark.parametrize("exists", [False, True])
def test_a_failure_at_the_last_step_loses_nothing(mirror, tmp_path, monkeypatch, exists):
    def failing(move):
        def attempt(source, target):
            if target in (out, out / "cat.ndjson"):
                raise OSError(errno.EBUSY, "busy")
            return move(source, target)

        return attempt

    out = tmp_path / "out"
    if exists:
        out.mkdir()
    with monkeypatch.context() as patch, pytest.raises((OSError, FovealError), match="busy"):
        patch.setattr(type(out), "rename", failing(os.rename))
        patch.setattr(shutil, "move", failing(shutil.move))
        foveal.download("quickdraw", out)
    mirror.sent.clear()
    assert len(formats.read(foveal.download("quickdraw", out)).classes) == 3 and not mirror.sent


def test_a_changed_archive_is_refused(mirror, tmp_path):
    with open(mirror.folder / "sketches_svg.zip", "ab") as archive:
        archive.write(b"!")
    with pytest.raises(FovealError, match=r"sketches_svg\.zip: MD5 hash .* does not match"):
        foveal.download("tuberlin")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_an_archive_stays_in_its_folder(mirror, tmp_path):
    mirror.publish("tuberlin", {"../../../out.txt": "", str(tmp_path / "absolute.txt"): "", "svg/cat/1.svg": SVG})
    folder = foveal.download("tuberlin", tmp_path / "deep/down/set")
    assert all(path.is_relative_to(folder) for path in tmp_path.rglob("*.txt")) and (folder / "out.txt").exists()


def test_mistakes_are_named(mirror, tmp_path):
    with pytest.raises(FovealError, match="did you mean 'cat'"):
        foveal.download("quickdraw", words=["cats"])
    with pytest.raises(FovealError, match="comes whole"):
        foveal.download("gtsrb", per_word=3)
    with pytest.raises(FovealError, match="already exists"):
        foveal.download("gtsrb", mirror.folder)
    (mirror.folder / "cat.ndjson").unlink()
    with pytest.raises(FovealError, match=r"cat\.ndjson: the server answered 404"):
        foveal.download("quickdraw")
    (mirror.folder / "categories.txt").write_text("../cat")
    with pytest.raises(FovealError, match="not a list of words"):
        foveal.download("quickdraw", "other")
