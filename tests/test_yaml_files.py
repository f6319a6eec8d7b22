import pytest
from tiny_files import write_files

from foveal import FovealError
from foveal.data.formats import read
from foveal.training.recipe import Choices, Recipe
from foveal.yaml_files import convert, parse_yaml


@pytest.mark.parametrize("value", ["!!bool maybe", "!!timestamp soon", "!!int ''", "!!python/name:os.system"])
def test_a_yaml_tag_that_does_not_fit_is_refused(value):
    with pytest.raises(FovealError, match="not valid YAML"):
        parse_yaml(f"a: {value}".encode(), "config.yaml")


def test_class_numbers_in_yaml_are_decimal(tmp_path):
    settings = parse_yaml(b"data: {classes: [00014, 00018, 0]}", "config")
    options = convert(settings, Choices, "config").data
    data = read(write_files(tmp_path, *(f"{number:05}/a.png" for number in (0, 12, 14, 18))), options)
    assert data.classes.numbers == (0, 14, 18)


@pytest.mark.parametrize(
    ("settings", "hint"),
    [({"classes": ["a"]}, "goes under `data`"), ({"effort": "fast"}, "choose from best, quick, standard")],
)
def test_a_refused_setting_comes_with_a_hint(settings, hint):
    with pytest.raises(FovealError, match=hint):
        convert({"model": "small", "epochs": 1, **settings}, Recipe, "config")
