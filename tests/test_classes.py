import pytest

from foveal import FovealError
from foveal.classes import Classes

SIGNS = Classes(("Yield", "Stop"), (13, 14))


def test_numbers_sort_as_numbers_however_they_are_written():
    classes = Classes.from_names(["00010", "2", 0, 1.0])
    assert (classes.labels, classes.ids) == (("0", "1", "2", "10"), (0, 1, 2, 10))


def test_exponents_and_odd_spaces_are_only_spellings():
    names = ["1.200000000000000000e+01", 12, "1e5", "1.5e+00", "hot\xa0dog", " hot  dog"]
    assert Classes.from_names(names).labels == ("1.5e+00", "1e5", "12", "hot dog")


def test_names_sort_naturally_and_are_numbered_by_position():
    classes = Classes.from_names(["sign10", "Zebra", "sign2", "apple"])
    assert (classes.labels, list(classes.ids)) == (("apple", "sign2", "sign10", "Zebra"), [0, 1, 2, 3])


def test_a_class_is_found_by_label_number_or_other_case():
    assert [SIGNS.find(name) for name in ("Stop", " stop", "14", "00014", 14, "1")] == [1, 1, 1, 1, 1, None]
    assert Classes.from_names(["café"]).find("cafe\u0301") == 0


def test_case_still_tells_two_classes_apart():
    letters = Classes.from_names(["a", "A", "Ab", "aB"])
    assert letters.find("a") != letters.find("A") and letters.find("ab") is None


def test_named_and_numbered_classes_match_both_ways():
    numbered = Classes.from_names([14, 2, 13])
    assert SIGNS.locate(numbered, 2, "it") == 1
    assert numbered.locate(SIGNS, 1, "it") == 2


def test_an_unknown_class_is_named_with_the_nearest():
    with pytest.raises(FovealError, match="the model has no class 'Stpo'; did you mean 'Stop'"):
        SIGNS.choose(["Stpo"], "the model")
