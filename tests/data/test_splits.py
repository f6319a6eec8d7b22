import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from foveal import FovealError
from foveal.data.formats import read
from foveal.data.splits import with_validation
from foveal.data.survey import survey


def distinct(count):
    return np.arange(count, dtype="<u4").view(np.uint8).reshape(count, 2, 2)


def parted(dataset, pattern=None, seed=0):
    splits = with_validation(dataset, pattern, seed).splits
    return splits["train"].rows, splits["validation"].rows if "validation" in splits else np.empty(0, int)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12), st.integers(0, 999)), min_size=1, max_size=200),
    st.booleans(),
)
def test_every_sample_is_kept_once_and_every_class_trains(samples, grouped):
    labels, groups, looks = np.transpose(samples)
    train, validation = parted(read((distinct(1000)[looks], labels, groups if grouped else None)))
    assert sorted([*train, *validation]) == list(range(len(labels)))
    assert set(labels[train]) == set(labels)
    assert not set(looks[train]) & set(looks[validation])
    assert not (grouped and set(groups[train]) & set(groups[validation]))


def test_each_class_gives_its_share():
    labels = np.repeat([0, 1, 2], [200, 20, 2])
    dataset = read((distinct(222), labels))
    assert list(np.bincount(labels[parted(dataset)[1]], minlength=3)) == [20, 2, 0]
    assert list(parted(dataset)[1]) == list(parted(dataset)[1]) != list(parted(dataset, seed=1)[1])


def test_a_pattern_keeps_matching_names_together_across_classes():
    paths = [f"{label}/camera{i % 10}-{i}.png" for label in "ab" for i in range(100)]
    dataset = read((paths, [path[0] for path in paths]))
    for pattern in (r"camera\d", r"(\d)-\d+"):
        assert len({row % 10 for row in parted(dataset, pattern)[1]}) == 1
    for pattern, message in (("video", "matches no file"), ("(", "not a regular expression")):
        with pytest.raises(FovealError, match=message):
            parted(dataset, pattern)


def test_sign_tracks_are_recognised_in_any_folder():
    paths = [f"{label}/{track:05}_{frame:05}.png" for label in "ab" for track in range(9) for frame in range(30)]
    train, validation = parted(read((paths, [path[0] for path in paths])))
    assert len(validation) == 60 and not set(train // 30) & set(validation // 30)


def test_a_copy_of_a_frame_stays_with_its_track():
    names = [f"{track:05}_{frame:05}{copy}.png" for track in range(9) for frame in range(5) for copy in (" copy", "")]
    train, validation = parted(read(([f"{label}/{name}" for label in "ab" for name in names], np.repeat([0, 1], 90))))
    assert len(validation) == 20 and not set(train // 10) & set(validation // 10)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".svg"])
def test_copies_of_a_file_stay_on_one_side_and_are_reported(tmp_path, suffix):
    for i, pixels in enumerate(distinct(40)):
        (folder := tmp_path / "ab"[i // 20]).mkdir(exist_ok=True)
        for path in (folder / f"{i:02}{suffix}", folder / f"{i:02} - Copy{suffix}"):
            if suffix == ".svg":
                path.write_text(f'<svg><path stroke="black" d="M0 0L9 {i}"/></svg>')
            else:
                Image.fromarray(pixels).save(path)
    train, validation = parted(dataset := read(tmp_path))
    assert len(validation) == 8 and not set(train // 2) & set(validation // 2)
    assert len(survey(dataset).summary["duplicates_within_classes"]) == 40


def test_groups_that_share_a_copy_stay_together():
    groups = np.random.default_rng(1).permutation(120).repeat(2)
    looks = np.arange(40)[:, None] * 4 + [0, 1, 1, 2, 2, 3]  # chains of three groups
    train, validation = parted(read((distinct(160)[looks.ravel()], np.arange(240) // 120, groups)))
    assert len(validation) == 24 and not set(train // 6) & set(validation // 6)


def test_copies_that_were_not_parted_change_no_split():
    pictures, labels = distinct(100), np.arange(100) // 50
    train, validation = parted(read((pictures, labels)))
    pictures[train[1]] = pictures[train[0]]
    assert list(parted(read((pictures, labels)))[1]) == list(validation)
