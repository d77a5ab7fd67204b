import numpy as np
import pytest
from PIL import Image, ImageFont

from picmill.core.errors import UserError
from picmill.images.handwriting import normalised
from picmill.recipe.model import Model
from picmill.targets.glyphs import Glyphs
from tests.models.drawn import encoded, scan

DIGITS = ["1", "4", "8"]


def likeness(one, other):
    return np.corrcoef(one.ravel(), other.ravel())[0, 1]


def photographed():
    """Grey paper that darkens to one side, with grain and a speck."""
    pixels = np.asarray(scan("4", (500, 400), (300, 200), 120, paper=200, ink=70), float)
    pixels = pixels * np.linspace(1, 0.55, 500) + np.random.default_rng(0).normal(0, 3, pixels.shape)
    pixels[30:34, 40:44] = 40
    return Image.fromarray(pixels.astype(np.uint8)).convert("RGB")


@pytest.mark.parametrize(
    "image",
    [
        scan("4", paper=0, ink=255),
        scan("4", (1200, 900), (800, 500), 300),
        scan("4", (28, 28), (0, -4), 22, paper=0, ink=255),
        scan("4", (50, 68), (0, -23)),
        photographed(),
    ],
    ids=["light on dark", "large and off centre", "small and off centre", "cut close", "photo"],
)
def test_any_scan_of_a_digit_becomes_the_same_picture(image):
    assert likeness(normalised(encoded(image), 28), normalised(encoded(scan("4")), 28)) > 0.75


def test_a_picture_in_normal_form_is_left_alone_in_either_polarity():
    normal = normalised(encoded(scan("8")), 28)[..., 0]
    for pixels in (normal, ~normal):
        assert np.array_equal(normalised(encoded(Image.fromarray(pixels)), 28)[..., 0], normal)


@pytest.mark.parametrize("size", [(1, 1), (28, 28), (300, 2)])
def test_a_blank_page_stays_blank(size):
    assert not normalised(encoded(Image.new("L", size, 240)), 28).any()


def test_glyphs_come_from_a_font_file_or_a_folder(tmp_path):
    default = Glyphs.references_for(Model(), DIGITS)
    (tmp_path / "font.ttf").write_bytes(ImageFont.load_default(10).font_bytes)
    assert likeness(Glyphs.references_for(Model(font=str(tmp_path / "font.ttf")), DIGITS), default) > 0.99
    transparent = Image.new("RGBA", (28, 28))
    transparent.putalpha(Image.fromarray(default[2]))
    for name, image in zip(
        DIGITS, (Image.fromarray(default[0]), Image.fromarray(~default[1]), transparent), strict=True
    ):
        image.save(tmp_path / f"{name}.png")
    assert np.array_equal(Glyphs.references_for(Model(glyphs=str(tmp_path)), DIGITS), default)


def test_missing_glyphs_are_named(tmp_path):
    with pytest.raises(UserError, match="no glyph for '語'"):
        Glyphs.references_for(Model(), ["1", "語"])
    with pytest.raises(UserError, match="no picture for 1, 4, 8"):
        Glyphs.references_for(Model(glyphs=str(tmp_path)), DIGITS)
    with pytest.raises(UserError, match="cannot read"):
        Glyphs.references_for(Model(font=str(tmp_path / "none.ttf")), DIGITS)
