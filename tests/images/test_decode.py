import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from picmill.core.reasons import Reason, Unusable
from picmill.images.colours import NEUTRAL
from picmill.images.decode import MAX_BYTES, Original, decode
from picmill.images.prepare import Preparer
from picmill.recipe.pictures import Pictures
from tests.images.scenes import encoded, scene, stored_in_orientation

PHOTO = scene(0, (80, 60)).resize((240, 180))  # soft colour edges, which lossy formats keep
JPEG = encoded(PHOTO, "JPEG")
pytestmark = pytest.mark.filterwarnings("ignore:::PIL.Image", "ignore:::PIL.TiffImagePlugin")

FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM"]
SMALL_FILES = [encoded(PHOTO.reduce(6), format) for format in FORMATS]


def difference(one, other):
    return np.abs(np.asarray(one, int) - np.asarray(other, int)).mean()


def png_declaring(side):
    data = encoded(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize("format", [*FORMATS, "HEIF"])
def test_every_format_gives_the_same_picture(format):
    pillow_heif.register_heif_opener()
    image = decode(encoded(PHOTO, format))
    assert (image.mode, image.info) == ("RGB", {})
    assert difference(image, PHOTO) < 12


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(orientation):
    assert difference(decode(stored_in_orientation(PHOTO, orientation)), PHOTO) < 4


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "AVIF"])
def test_other_formats_are_turned_once(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encoded(PHOTO.transpose(Image.Transpose.ROTATE_90), format, exif=exif)
    picture = Preparer(Pictures(), None).prepare(data)[0]
    assert (picture.width, picture.height) == PHOTO.size
    assert difference(decode(picture.data), PHOTO) < 12


@pytest.mark.parametrize("size", [(239, 179), (100, 75), (31, 23), (8, 6)])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_reduced_jpeg_is_upright_and_of_the_size_asked_for(orientation, size):
    pixels = Original(stored_in_orientation(PHOTO, orientation)).reduced(size)
    assert difference(pixels, PHOTO.resize(size, Image.Resampling.BILINEAR)) < 9


def test_stray_bytes_between_segments_do_not_spoil_a_jpeg():
    scan = JPEG.index(b"\xff\xda")
    flawed, sound = (Original(data).reduced((120, 90)) for data in (JPEG[:scan] + bytes(5) + JPEG[scan:], JPEG))
    assert difference(flawed, sound) < 1


def test_cmyk_keeps_its_colours():
    assert difference(decode(encoded(PHOTO.convert("CMYK"), "JPEG", quality=95)), PHOTO) < 4


def test_sixteen_bits_are_scaled_not_clipped():
    grey = PHOTO.convert("L")
    assert difference(decode(encoded(Image.fromarray(np.asarray(grey, np.uint16) * 257))), grey) == 0


@pytest.mark.parametrize(("mode", "format"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "GIF"), ("RGBA", "WEBP")])
def test_transparency_lies_on_grey(mode, format):
    assert set(decode(encoded(Image.new(mode, (20, 20)), format)).tobytes()) == {NEUTRAL}


def test_a_grey_corner_is_not_taken_for_missing_data():
    assert decode(encoded(Image.new("RGB", (64, 64), (128, 128, 128)), "JPEG")).size == (64, 64)


BAD = {
    "empty": (b"", Reason.NOT_IMAGE),
    "page": (b"<!doctype html><p>Not found", Reason.NOT_IMAGE),
    "film": (b"\0\0\0\x18ftypmp42" + bytes(100), Reason.NOT_IMAGE),
    "cut jpeg": (JPEG[: len(JPEG) * 6 // 10], Reason.CORRUPT),
    "cut jpeg with an end": (JPEG[: len(JPEG) * 6 // 10] + b"\xff\xd9", Reason.CORRUPT),
    "cut jpeg padded with zeros": (JPEG[: len(JPEG) * 6 // 10] + bytes(len(JPEG) * 4), Reason.CORRUPT),
    "cut png": (encoded(PHOTO)[:5000], Reason.CORRUPT),
    "huge": (png_declaring(30_000), Reason.TOO_LARGE),
    "just too large": (png_declaring(11_400), Reason.TOO_LARGE),
}


@pytest.mark.parametrize("read", [decode, lambda data: Original(data).reduced((100, 75))])
@pytest.mark.parametrize("name", BAD)
def test_bad_files_are_refused_with_their_reason(name, read):
    data, reason = BAD[name]
    with pytest.raises(Unusable) as refusal:
        read(data)
    assert refusal.value.reason == reason


def test_too_many_bytes_are_refused():
    with pytest.raises(Unusable, match="MB"):
        decode(JPEG + bytes(MAX_BYTES))


@given(st.sampled_from(SMALL_FILES), st.integers(0, 700), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_is_a_picture_or_a_reason(data, place, junk):
    try:
        picture = Preparer(Pictures(), None).prepare(data[:place] + junk + data[place + len(junk) :])[0]
    except Unusable as refusal:
        assert refusal.reason in (Reason.CORRUPT, Reason.NOT_IMAGE, Reason.TOO_LARGE)
    else:
        assert min(decode(picture.data).size) == picture.side


@pytest.mark.real_data
def test_every_sample_format_is_read(sample):
    paths = [path for path in sample("formats").glob("*/*") if path.name != "LICENSE"]
    preparer = Preparer(Pictures(), None)
    assert len(paths) > 200
    for path in paths:
        assert decode(preparer.prepare(path.read_bytes())[0].data).mode in ("RGB", "L")
