"""Folders of frames and TFRecords."""

import gzip
import shutil
import zipfile

import numpy as np
import pytest
import yaml
from PIL import Image

from foveal import FovealError
from foveal.data import formats
from foveal.data.dataset import ReadOptions
from foveal.data.splits import with_validation

LENS = {
    "projection": "EQUISOLID",
    "focal_length": 5,
    "centre": [1, 2],
    "k": [0, 0],
    "fov": 3,
    "Hoc": np.eye(4).tolist(),
}
CONFIG = {
    "label": {"type": "Classification", "config": {"classes": [{"name": "a", "colours": [[9, 9, 9]]}]}},
    "projection": {"type": "VisualMesh", "config": {"geometry": {"radius": 0.1}}},
}
SEEKER = CONFIG | {"label": {"type": "Seeker", "config": {"scale": 2}}}


def write_frames(folder, count=1, names=("image{}.jpg", "mask{}.png", "lens{}.yaml"), config=CONFIG):
    folder.mkdir(exist_ok=True)
    for i in range(count):
        Image.new("L", (8, 6), 40).save(folder / names[0].format(i))
        Image.new("RGBA", (8, 6), (9, 9, 9, 255)).save(folder / names[1].format(i))
        (folder / names[2].format(i)).write_text(yaml.dump(LENS))
    if config:
        (folder / "config.yaml").write_text(yaml.dump(config))


def decoded(path, split="train", **options):
    store = formats.read(path, ReadOptions(**options)).splits[split].samples
    return store.decoded(store.config.flavours)[0]


def sizes(dataset):
    return {name: len(split) for name, split in dataset.splits.items()}


def test_the_real_sets_are_recognised(real_data):
    assert str(formats.read(real_data("camvid"))) == "Visual Mesh frames: 5 classes; 367 train, 26 validation, 117 test"
    assert str(formats.read(real_data("seeker"))) == "Visual Mesh frames: 1,101 train, 52 validation, 234 test"
    assert len(formats.read(real_data("camvid/testing")).classes) == 5


@pytest.mark.parametrize("mode", ["RGB", "P", "L", "LA"])
def test_masks_in_any_mode_and_names_in_any_case_read_alike(tmp_path, mode):
    write_frames(tmp_path, names=("Image{}.JPG", "MASK{}.PNG", "Lens{}.yml"))
    mask = Image.new("RGB", (8, 6), (9, 9, 9))
    (mask.quantize() if mode == "P" else mask.convert(mode)).save(tmp_path / "MASK0.PNG")
    (frame,) = decoded(tmp_path)
    assert (frame.codes == 1).all()
    assert np.array_equal(frame.image, np.full((6, 8, 3), 40))
    assert frame.camera.lens.centre == (1, 2)


def test_incomplete_frames_are_named_and_a_mask_of_another_size_refused(tmp_path, capsys):
    write_frames(tmp_path, 3)
    (tmp_path / "mask1.png").unlink()
    assert sizes(formats.read(tmp_path)) == {"train": 2}
    assert "image1.jpg has no mask file" in capsys.readouterr().err
    Image.new("RGB", (4, 6)).save(tmp_path / "mask2.png")
    with pytest.raises(FovealError, match=r"mask2\.png is 4×6, but its image is 8×6"):
        decoded(tmp_path)


def test_a_seekers_lens_files_must_list_targets(tmp_path):
    write_frames(tmp_path, config=SEEKER)
    with pytest.raises(FovealError, match=r"lens0\.yaml: missing key `seeker/targets`"):
        decoded(tmp_path)
    (tmp_path / "lens0.yaml").write_text(yaml.dump(LENS | {"seeker/targets": [[1, 2], [3, 4], [5, 6]]}))
    with pytest.raises(FovealError, match="three finite numbers"):
        decoded(tmp_path)


@pytest.mark.parametrize("number", ["{:03}", "{}"])
def test_a_made_validation_split_takes_runs_of_frames(tmp_path, number):
    write_frames(tmp_path, 200, names=(f"image{number}.jpg", f"mask{number}.png", f"lens{number}.yaml"))
    held = with_validation(formats.read(tmp_path), None, 0).splits["validation"]
    numbers = [int(held.samples.name(row).rpartition("image")[2][:-4]) for row in held.rows]
    assert (len(numbers), len({number // 10 for number in numbers})) == (20, 2)


def test_a_masks_values_are_never_scaled(tmp_path):
    def codes(value):
        Image.fromarray(np.full((6, 8), value, np.uint16)).save(tmp_path / "mask0.png")
        return decoded(tmp_path)[0].codes

    write_frames(tmp_path)
    assert (codes(9) == 1).all() and (codes(9 * 257) == 1).all()
    with pytest.raises(FovealError, match=r"mask0\.png: a mask's values must be whole numbers from 0 to 255"):
        codes(300)


def test_an_archives_config_cannot_lead_out_of_it(tmp_path):
    write_frames(tmp_path / "outside")
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr(
            "config.yaml", yaml.dump(CONFIG | {"dataset": {"training": {"paths": [str(tmp_path / "outside")]}}})
        )
    with pytest.raises(FovealError, match="outside it"):
        formats.read(tmp_path / "data.zip")


def test_tensorflows_records_hold_the_frames_that_they_were_made_from(real_data, tmp_path):
    for name, data in (("classification", "camvid"), ("seeker", "seeker")):
        frames = decoded(real_data(f"formats/tfrecord/{name}.tfrecord"), config=str(real_data(f"{data}/config.yaml")))
        assert [frame.size for frame in frames] == [(640, 360)] * 4
        assert frames[0].camera.lens.projection == "RECTILINEAR"
        assert frames[0].camera.lens.focal_length == 580
        assert 1 < frames[0].camera.height < 1.4
        if name == "seeker":
            heights = np.concatenate(
                [frame.targets @ frame.camera.rotation[2] + frame.camera.height for frame in frames]
            )
            np.testing.assert_allclose(heights, [0.25] * max(len(heights), 1), atol=1e-3)
        else:
            assert (frames[0].codes > 0).mean() > 0.8


@pytest.fixture
def record_file(real_data, tmp_path):
    (tmp_path / "config.yaml").write_text(yaml.dump(CONFIG))
    return shutil.copy(real_data("formats/tfrecord/classification.tfrecord"), tmp_path / "training.tfrecord")


def test_a_config_lists_its_records_and_renames_their_keys(record_file, tmp_path):
    shutil.copy(record_file, tmp_path / "testing.tfrecord")
    assert sizes(formats.read(tmp_path)) == {"train": 4, "test": 4}
    listed = {"training": {"paths": ["training.tfrecord", "testing.tfrecord"], "keys": {"image": "mask"}}}
    (tmp_path / "config.yaml").write_text(yaml.dump(CONFIG | {"dataset": listed}))
    assert sizes(formats.read(tmp_path / "config.yaml")) == {"train": 8}
    assert len(np.unique(decoded(tmp_path)[0].image)) < 20
    listed["training"] |= {"keys": {"lens/k": "left/k"}}
    (tmp_path / "config.yaml").write_text(yaml.dump(CONFIG | {"dataset": listed}))
    with pytest.raises(FovealError, match=r"training\.tfrecord, record 1: missing key `left/k`"):
        decoded(tmp_path)
    (tmp_path / "testing.tfrecord").unlink()
    with pytest.raises(FovealError, match=r"lists .*testing\.tfrecord, which does not exist"):
        formats.read(tmp_path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-9], "record 4: the file is cut short"),
        (lambda content: content + b"abc", "record 5: the file is cut short"),
        (lambda content: content[:500] + b"?!" + content[502:], "record 1: the record is damaged"),
        (lambda content: b"<html>" + content, "not a TFRecord"),
        (lambda content: b"", "is empty"),
        (gzip.compress, "compressed"),
    ],
)
def test_damaged_records_are_named(record_file, damage, cause):
    record_file.write_bytes(damage(record_file.read_bytes()))
    with pytest.raises(FovealError, match=f"training.tfrecord.*{cause}"):
        decoded(record_file)
