import errno
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from foveal import FovealError
from foveal.data import cache
from foveal.data.cache import cached
from foveal.data.files import Files


@pytest.fixture
def sources(tmp_path, monkeypatch):
    monkeypatch.setenv("FOVEAL_CACHE", str(tmp_path / "cache"))
    for number in range(40):
        (tmp_path / f"{number}.txt").write_text("one")
    return [tmp_path / f"{number}.txt" for number in range(40)]


def copy_of(sources, what="copy"):
    return cached(what, Files(sources), lambda folder: (folder / "copy").write_text(sources[0].read_text()))


def leftovers():
    return list(cache.cache_root().glob("*/*.*"))


def test_an_entry_is_built_once_for_each_purpose_wherever_it_is_asked_for(sources, tmp_path, monkeypatch):
    entry = copy_of(sources)
    monkeypatch.chdir(tmp_path)
    assert cached("copy", Files(path.name for path in sources), pytest.fail) == entry != copy_of(sources, "another")
    assert entry.exists()


def test_a_change_is_noticed_and_the_old_entry_dropped(sources):
    old, before = copy_of(sources), sources[0].stat()
    while sources[0].stat().st_ctime_ns == before.st_ctime_ns:  # until the file system's clock has ticked
        sources[0].write_text("two")
        os.utime(sources[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (copy_of(sources) / "copy").read_text() == "two" and not old.exists() and not leftovers()


def test_adding_or_removing_files_replaces_an_entry(sources):
    fewer, more = copy_of(sources[:10]), copy_of(sources)
    assert not fewer.exists()
    for path in sources[5:]:
        path.unlink()
    assert copy_of(sources[:5]).exists() and not more.exists()


def test_other_files_of_the_same_folder_and_small_selections_replace_nothing(sources):
    entries = [copy_of(sources[:20]), copy_of(sources[20:]), copy_of(sources[:2])]
    assert all(entry.exists() for entry in entries)


def test_only_what_has_lain_unused_is_dropped_for_its_age(sources):
    used, unused, mine = copy_of(sources, "used"), copy_of(sources, "unused"), cache.cache_root() / "my" / "notes"
    mine.mkdir(parents=True)
    for folder in (used.parent, unused.parent, mine):
        os.utime(folder, (0, time.time() - cache.KEPT_UNUSED - 60))
    copy_of(sources, "used"), copy_of(sources, "new")
    assert (used.exists(), unused.exists(), mine.exists()) == (True, False, True)


@pytest.mark.parametrize("resumes", [False, True])
@pytest.mark.parametrize("fault", [KeyboardInterrupt, FovealError])
def test_an_interrupted_build_is_never_taken_for_a_whole_one(sources, resumes, fault):
    def interrupted(folder):
        (folder / "half").touch()
        raise fault

    with pytest.raises(fault):
        cached("copy", Files(sources), interrupted, resumes=resumes)
    entry = cached("copy", Files(sources), lambda folder: (folder / "rest").touch(), resumes=resumes)
    kept = ["half"] * (resumes and fault is KeyboardInterrupt)
    assert sorted(os.listdir(entry)) == [*kept, "rest"] and not leftovers()


def test_a_second_builder_waits_for_the_first(sources, monkeypatch):
    def first(folder):
        others.append(pool.submit(cached, "copy", Files(sources), pytest.fail))
        assert waiting.wait(60)

    others, waiting = [], threading.Event()
    monkeypatch.setattr(cache, "say", lambda _: waiting.set())
    with ThreadPoolExecutor(1) as pool:
        assert cached("copy", Files(sources), first) == others[0].result()


def test_a_build_is_left_alone_while_it_lasts_and_cleared_once_abandoned(sources):
    def interrupted(folder):
        copy_of(sources[1:])
        assert folder.exists()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("copy", Files(sources), interrupted, resumes=True)
    assert leftovers() and copy_of(sources[:-1]) and not leftovers()


def test_without_locks_two_builders_can_race(sources, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    def overtaken(folder):
        (folder / "copy").write_text("late")
        monkeypatch.setattr(os, "getpid", lambda: 0)
        copy_of(sources)

    monkeypatch.setattr(cache, "flock", no_locks)
    assert (cached("copy", Files(sources), overtaken) / "copy").read_text() == "one" and not leftovers()
