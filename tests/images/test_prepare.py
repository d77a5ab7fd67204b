import io

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageFilter

from picmill.core.reasons import Reason
from picmill.images.arrays import opened
from picmill.images.decode import decode
from picmill.images.prepare import Preparer
from picmill.recipe.pictures import Pictures
from tests.images.scenes import encoded, scene

PHOTO = scene(1)


def prepare(data, **settings):
    [picture] = Preparer(Pictures(**settings), None).prepare(data)
    return picture


@pytest.mark.parametrize(("size", "stored"), [((1024, 768), (341, 256)), ((90, 120),) * 2, ((8192, 128), (2048, 32))])
def test_pictures_are_reduced_and_never_enlarged(size, stored):
    picture = prepare(encoded(PHOTO.resize(size), "JPEG"))
    assert decode(picture.data).size == stored
    assert (picture.width, picture.height, picture.side) == (*size, min(stored))


@pytest.mark.parametrize("size", [100, 256])
@pytest.mark.parametrize(("format", "progressive"), [("JPEG", False), ("JPEG", True), ("PNG", False), ("WEBP", False)])
def test_no_metadata_is_stored(format, progressive, size):
    exif = Image.Exif()
    exif[0x013B] = "secret"
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    data = encoded(PHOTO, format, exif=exif, comment="secret", icc_profile=profile, progressive=progressive) + b"secret"
    picture = prepare(data, size=size)
    assert b"secret" not in picture.data
    assert "icc_profile" not in Image.open(io.BytesIO(picture.data)).info
    if size > PHOTO.height:
        assert decode(picture.data).tobytes() == decode(data).tobytes()


def test_the_same_pixels_have_one_hash_in_any_format():
    grey = PHOTO.convert("L")
    pictures = [prepare(data) for data in (encoded(grey), encoded(grey, "PPM"), encoded(grey.convert("RGB"), "BMP"))]
    assert {(picture.pixels, picture.grey) for picture in pictures} == {(pictures[0].pixels, True)}
    assert prepare(encoded(PHOTO)).pixels != pictures[0].pixels


def test_the_best_copy_is_the_largest_then_the_least_compressed():
    best_first = [encoded(PHOTO), *(encoded(PHOTO, "JPEG", quality=q) for q in (95, 40)), encoded(PHOTO.reduce(2))]
    qualities = [prepare(data).quality for data in best_first]
    assert qualities == sorted(set(qualities), reverse=True)


@pytest.mark.parametrize(
    ("image", "unfit", "flags"),
    [
        (PHOTO, None, []),
        (Image.new("RGB", (99, 99), "teal"), Reason.BLANK, []),
        (PHOTO.resize((40, 8)), Reason.TOO_SMALL, []),
        (PHOTO.filter(ImageFilter.GaussianBlur(5)), None, ["blurred"]),
        (PHOTO.point(lambda level: level // 7), None, ["dark"]),
    ],
)
def test_unfit_and_doubtful_pictures_are_marked(image, unfit, flags):
    picture = prepare(encoded(image))
    assert (picture.unfit, picture.flags) == (unfit, flags)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("size", [(40, 30), (200, 150), (900, 600)])
def test_predicting_sees_the_very_pixels_that_a_build_stores(size, mode, format):
    ready, file = Preparer(Pictures(), None), io.BytesIO()
    PHOTO.resize(size).convert(mode).convert("RGB").save(file, format)
    (stored,), (seen,) = ready.prepare(file.getvalue()), ready.seen(file.getvalue())
    assert np.array_equal(opened(seen.picture), opened(stored.data))
