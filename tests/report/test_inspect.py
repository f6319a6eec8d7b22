import json
import re
import shutil

import pytest
from command_line import command
from PIL import Image

import foveal
from foveal.data import formats
from foveal.data.survey import survey


def test_faults_are_found_and_shown_as_text(shapes, write_folders, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    data = tmp_path / "data"
    write_folders(data / "train", *shapes(4))
    write_folders(data / "test", *shapes(2, seed=1, size=30))
    Image.open(data / "train/disc/000.png").save(data / "test/disc/copy.bmp")
    shutil.copy(data / "train/ring/001.png", data / "train/stripe/mislabelled.png")
    (data / "train/ring/<script>alert(1).png").write_text("no picture")

    found = json.loads(command("inspect", "data", "--json").stdout)
    assert found["splits"] == {"train": 14, "test": 7} and found["classes"]["disc"] == {"train": 4, "test": 3}
    assert found["sizes"]["width"] == {"least": 24, "median": 24, "most": 30}
    assert [[copy["name"] for copy in group] for group in found["duplicates_across_splits"]] == [
        ["data/train/disc/000.png", "data/test/disc/copy.bmp"]
    ]
    assert [[copy["label"] for copy in group] for group in found["duplicates_across_classes"]] == [["ring", "stripe"]]
    assert "unreadable: 1\n  data/train/ring/<script>" in command("inspect", "data").stdout

    page.goto((tmp_path / found["page"]).as_uri())
    assert "train/ring/<script>alert(1).png: it is empty" in page.inner_text("main")
    strip = (
        page.locator(".strip").first.locator("img").evaluate_all("images => images.map(i => [i.src, i.naturalWidth])")
    )
    assert len({source for source, _ in strip}) == 6 and all(width for _, width in strip)


def test_drawings_are_compared_by_their_points(write_doodles, tmp_path):
    write_doodles(tmp_path / "train", ["circle", "cross"], 5)
    write_doodles(tmp_path / "test", ["circle"], 2)  # from the same seed
    found = foveal.inspect(tmp_path, tmp_path / "page.html")
    assert len(found["duplicates_across_splits"]) == 2 and not found["duplicates_across_classes"]
    assert found["sizes"]["strokes"] == {"least": 1, "median": 1, "most": 2}
    assert (tmp_path / "page.html").read_text().count("data:image/png") == 10 * 6


def test_data_with_nothing_readable_still_gets_its_page(tmp_path):
    (tmp_path / "data/cat").mkdir(parents=True)
    (tmp_path / "data/cat/1.png").touch()
    assert len(foveal.inspect(tmp_path / "data", tmp_path / "page.html")["unreadable"]) == 1
    with pytest.raises(foveal.FovealError, match=r"must end in \.html"):
        foveal.inspect(tmp_path / "data", tmp_path / "data/cat/1.png")


def test_gtsrb_has_eight_pictures_in_both_splits(real_data):
    stops = formats.read(real_data("gtsrb")).only(["Stop"])
    assert len(survey(stops).summary["duplicates_across_splits"]) == 8


@pytest.mark.parametrize(("name", "counted"), [("camvid", "road"), ("seeker", "targets")])
def test_frames_are_shown_with_their_nodes(real_data, tmp_path, name, counted):
    found = foveal.inspect(real_data(name) / "validation", tmp_path / "page.html", per_class=4)
    assert found["classes"][counted]["train"] > 0 and found["sizes"]["width"]["most"] == 640
    assert len(re.findall(r"\d,\d+ nodes: lens", (tmp_path / "page.html").read_text())) == 4
