import numpy as np
import pytest
from PIL import Image

from picmill.inference.explaining import evidence, sheet
from picmill.targets.classes import Classes, Outputs
from tests.models.drawn import encoded


class Spotter:
    """The more red it sees, the surer it is of a spot."""

    classes, target = ["plain", "spot"], Classes("small-cnn", 40)

    def predict(self, pictures, exact):
        spot = np.array([0.01 + 0.9 * np.tanh((picture[..., 0] > 200).sum() / 30) for picture in pictures])
        return Outputs(np.stack([1 - spot, spot], axis=1), spot)


@pytest.mark.parametrize("quick", [True, False])
@pytest.mark.parametrize(("x", "y"), [(10, 80), (180, 10), (100, 50)])
def test_the_region_holds_the_evidence_in_a_picture_that_is_not_square(x, y, quick):
    image = Image.new("RGB", (200, 100), (40, 90, 40))
    image.paste((255, 0, 0), (x - 8, y - 8, x + 8, y + 8))
    found = evidence(Spotter(), encoded(image), "spot", quick)
    left, top, width, height = found.region
    assert left <= x / 200 <= left + width and top <= y / 100 <= top + height
    assert found.weights[round(y * 0.6), round(x * 0.3)] > found.weights.mean() + 0.3
    assert found.marked(100).size == (100, 50)


def test_a_picture_with_no_evidence_and_odd_names_still_gets_a_sheet():
    found = evidence(Spotter(), encoded(Image.new("L", (1, 300), 30)), "plain")
    assert not found.weights.any()
    assert sheet(found, "猫\n" * 500, [("", encoded(Image.new("L", (900, 1))))]).startswith(b"\x89PNG")
