"""Each backbone of the catalogue, with its real weights, against the outputs of its publisher's code."""

import json
import pkgutil

import numpy as np
import pytest

from picmill.models import catalog
from picmill.models.backbones.features import extractor
from tests.models import references
from tests.models.drawn import plan_for
from tests.product import as_json, command, photo, write_photos


def assert_published_features(network):
    reference = references.read(network)
    features = extractor(plan_for(network=network)).embed(references.pictures(), exact=True)
    assert features.shape == (2, reference["width"])
    expected = np.array(reference["sketch"])
    assert references.sketch(features) == pytest.approx(expected, abs=1e-3 * expected.std())


@pytest.mark.parametrize("network", catalog.BACKBONES)
def test_each_backbone_has_a_reference_from_its_own_weights(network):
    assert references.read(network)["weights"] == references.weights_of(network), "see docs/development.md"


@pytest.mark.parametrize("builder", sorted({entry.builder for entry in catalog.BACKBONES.values()} - {""}))
def test_each_builder_exists(builder):
    assert callable(pkgutil.resolve_name(f"picmill.models.backbones.{builder}"))


@pytest.mark.parametrize("network", ["mobilenetv3", "dinov2-small"])
def test_the_usual_backbones_give_their_publishers_features(network):
    assert_published_features(network)


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("network", catalog.BACKBONES)
def test_each_backbone_built_afresh_gives_its_publishers_features(network, tmp_path, monkeypatch):
    monkeypatch.setenv("PICMILL_CACHE", str(tmp_path))
    assert_published_features(network)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_best_preset_goes_from_a_folder_to_a_prediction(tmp_path):
    write_photos(tmp_path / "photos")
    result = as_json("run", "photos", "--preset", "best", cwd=tmp_path)
    assert "siglip+dinov2" in json.dumps(result["model"])
    assert result["model"]["promoted"]
    for colour in ("red", "blue"):
        photo(colour, 1000).save(tmp_path / f"{colour}.jpg")
    answers = command("predict", "photos", "red.jpg", "blue.jpg", "--json", cwd=tmp_path).stdout.splitlines()
    assert [json.loads(answer)["label"] for answer in answers] == ["red", "blue"]
