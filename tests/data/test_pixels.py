import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from foveal import FovealError
from foveal.data.pixels import as_batch, as_pixels, as_rgb, read_picture

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    file.seek(0)
    return file


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
def test_every_exif_orientation_loads_upright(orientation, format):
    stored = [RGB, RGB[:, ::-1], RGB[::-1, ::-1], RGB[::-1], RGB.swapaxes(0, 1), np.rot90(RGB)]
    stored += [RGB[::-1, ::-1].swapaxes(0, 1), np.rot90(RGB, -1)]
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = saved(Image.fromarray(stored[orientation - 1]), format, exif=exif, lossless=True)
    np.testing.assert_array_equal(read_picture(file), RGB)
    np.testing.assert_array_equal(as_pixels(Image.open(file)), RGB)


@pytest.mark.parametrize(("format", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2"), ("PPM", "<u2")])
def test_sixteen_bits_are_scaled_not_clipped(format, dtype):
    ramp = np.arange(256).reshape(16, 16)
    np.testing.assert_array_equal(
        read_picture(saved(Image.fromarray((ramp * 257).astype(dtype)), format))[..., 0], ramp
    )


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_fewer_bits_stored_in_sixteen_look_the_same(bits, suffix, channels):
    picture = np.dstack([RGB, np.full((6, 9), 255)])[..., :channels]
    wide = np.rint(picture * ((2**bits - 1) / 255)).astype(np.uint16)
    encoded = cv2.imencode(suffix, wide[..., [2, 1, 0, 3][:channels]] if channels > 1 else wide)[1]
    np.testing.assert_array_equal(read_picture(io.BytesIO(encoded)), picture)


def test_a_dark_picture_of_sixteen_bits_stays_dark():
    dark = RGB[..., :1] // 10
    np.testing.assert_array_equal(as_pixels(Image.fromarray(dark[..., 0] * np.uint16(257))), dark)


def test_bytes_stored_as_int32_look_the_same():
    image = Image.fromarray(RGB[..., 0].astype(np.int32))
    np.testing.assert_array_equal(read_picture(saved(image, "TIFF")), RGB[..., :1])
    np.testing.assert_array_equal(as_pixels(image), RGB[..., :1])


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_one_picture_is_not_a_batch_of_its_rows(channels):
    with pytest.raises(FovealError, match="looks like one picture"):
        as_batch(np.zeros((40, 50, channels), np.uint8))


@pytest.mark.parametrize(("mode", "format"), [("P", "PNG"), ("P", "GIF"), ("CMYK", "TIFF"), ("1", "PNG"), ("L", "BMP")])
def test_other_modes_look_the_same(mode, format):
    image = Image.fromarray(RGB[:, :6]).convert(mode)
    np.testing.assert_array_equal(as_rgb(read_picture(saved(image, format))[None], 6)[0], image.convert("RGB"))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_shows_white(mode):
    rgba = Image.fromarray(np.dstack([RGB, RGB[::-1, :, 0]])[:, :6])
    image = rgba.quantize(8) if mode == "P" else rgba.convert(mode)
    expected = Image.alpha_composite(Image.new("RGBA", (6, 6), "white"), image.convert("RGBA")).convert("RGB")
    np.testing.assert_allclose(as_rgb(read_picture(saved(image))[None], 6)[0], np.asarray(expected), atol=1)


def giant_png():
    png = saved(Image.new("L", (1, 1))).read()
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not in a picture format"),
        (saved(Image.fromarray(RGB)).read()[:90], "truncated"),
        (saved(Image.fromarray(RGB), "EPS").read(), "EPS files are not read"),
        (giant_png(), "exceeds limit"),
    ],
    ids=["empty", "html", "truncated", "postscript", "giant"],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(FovealError, match=f"bad.png: .*{cause}"):
        read_picture(tmp_path / "bad.png")


@pytest.mark.parametrize("array", [RGB / 255, RGB[None], RGB.transpose(2, 0, 1), RGB[:0]])
def test_an_array_that_is_no_picture_is_refused(array):
    with pytest.raises(FovealError, match="uint8"):
        as_pixels(array)


@given(
    st.sampled_from([b"P5", b"P6", b"P2"]),
    st.lists(st.sampled_from([b" ", b"\n", b"\n", b"\t", b"\r\n", b"\n# a note\n"]), min_size=4, max_size=4),
    st.tuples(st.integers(1, 12), st.integers(1, 12), st.sampled_from([255, 255, 100])),
    st.sampled_from([0, 0, -1, 1]),
)
@example(b"P6", [b"\n", b" ", b"\n", b"\n"], (3, 2, 255), 0)
@example(b"P5", [b"\n", b" ", b"\n", b"\n"], (3, 2, 255), 0)
def test_a_ppm_reads_as_pillow_reads_it(tmp_path_factory, magic, gaps, numbers, surplus):
    def outcome(file):
        try:
            return read_picture(file, "a").tolist()
        except FovealError:
            return None

    header = magic + b"".join(gap + b"%d" % number for gap, number in zip(gaps, numbers, strict=False)) + gaps[3]
    size = numbers[0] * numbers[1] * (3 if magic == b"P6" else 1) + surplus
    content = header + np.random.default_rng(size).integers(0, 100, size, np.uint8).tobytes()
    (path := tmp_path_factory.mktemp("ppm") / "a.ppm").write_bytes(content)
    assert outcome(str(path)) == outcome(io.BytesIO(content))


def test_postscript_is_never_handed_to_ghostscript():
    script = b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 4 4\n%%EndComments\n%%EOF\n"
    fields = {(3, 60): b"\1\0", (3, 20): b"\4", (3, 30): b"\4", (3, 120): b"\5", (8, 10): script}
    wrapped = b"".join(bytes([0x1C, *tag, 0, len(value)]) + value for tag, value in fields.items())
    for content in (script, wrapped):
        with pytest.raises(FovealError, match="files are not read"):
            read_picture(io.BytesIO(content), "a.jpg")
