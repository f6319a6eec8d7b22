import os

import pytest

from foveal.data.cache import cached


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").write_text("one")
    return tmp_path / "source"


def copy_of(source, what="copy"):
    return cached(what, [source], lambda folder: (folder / "copy").write_text(source.read_text()))


def test_an_entry_is_built_once_for_each_purpose(source):
    entry = copy_of(source)
    assert cached("copy", [source], pytest.fail) == entry != copy_of(source, "another")


def test_a_change_is_noticed_and_the_old_entry_dropped(source):
    old, before = copy_of(source), source.stat()
    while source.stat().st_ctime_ns == before.st_ctime_ns:  # until the file system's clock has ticked
        source.write_text("two")
        os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (copy_of(source) / "copy").read_text() == "two" and not old.exists()


def test_an_interrupted_build_is_never_taken_for_a_whole_one(source):
    def interrupted(folder):
        (folder / "copy").write_text("o")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("copy", [source], interrupted)
    assert (copy_of(source) / "copy").read_text() == "one"


def test_two_builders_can_race(source):
    def overtaken(folder):
        (folder / "copy").write_text("late")
        copy_of(source)

    assert (cached("copy", [source], overtaken) / "copy").read_text() == "one"


def test_scratch_is_cleared_once_its_builder_is_gone_and_no_sooner(source):
    def beside_another(folder):
        (folder / "copy").write_text("mine")
        abandoned.append(folder.parent.with_name("killed"))
        abandoned[0].mkdir()
        copy_of(source, "another")

    abandoned = []
    assert (cached("copy", [source], beside_another) / "copy").read_text() == "mine"
    copy_of(source, "a third")
    assert not abandoned[0].exists()
