import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from picmill.core.errors import UserError
from picmill.models import catalog
from picmill.models.networks.feeding import Feed
from picmill.models.plan import Plan
from picmill.models.presets import Facts, choose
from picmill.recipe.model import Model

PHOTOS = Facts(1500, 8, 224, grey=False, faces=False, digits=False)
THUMBNAILS = Facts(28_000, 7, 48, grey=True, faces=False, digits=False)
DIGITS = Facts(54_000, 10, 28, grey=True, faces=False, digits=True)


@pytest.mark.parametrize(
    ("settings", "facts", "gpu", "method", "network"),
    [
        ({}, PHOTOS, False, "frozen", "dinov2-small"),
        ({"preset": "fast"}, PHOTOS, False, "frozen", "mobilenetv3"),
        ({"preset": "best"}, PHOTOS, False, "frozen", "siglip+dinov2"),
        ({}, THUMBNAILS, False, "scratch", "small-cnn"),
        ({"preset": "best"}, THUMBNAILS, True, "scratch", "wide-cnn"),
        ({}, replace(THUMBNAILS, pictures=300), False, "frozen", "dinov2-small"),
        ({"task": "glyphs"}, DIGITS, False, "scratch", "small-cnn"),
        ({"network": "resnet18"}, PHOTOS, False, "frozen", "resnet18"),
        ({"network": "resnet18", "epochs": 2}, PHOTOS, False, "finetune", "resnet18"),
        ({"network": "original-expressions"}, THUMBNAILS, False, "finetune", "original-expressions"),
    ],
)
def test_a_preset_chooses_from_the_data_and_says_so(settings, facts, gpu, method, network):
    plan = choose(Model(**settings), facts, gpu)
    assert (plan.method, plan.network) == (method, network)
    assert plan.title in plan.why
    assert Plan.model_validate_json(plan.model_dump_json()) == plan


def test_a_long_training_ends_calmly_unless_the_recipe_gives_the_augmentation():
    def erased(settings):
        plan = choose(settings, THUMBNAILS, gpu=False)
        feed = Feed(plan, [b"P5 48 48 255\n" + bytes(48 * 48)] * 64, np.arange(64) % 2, 2, 1)
        return [next(feed.epoch(number))[0][1][:, 10].any() for number in (1, plan.epochs)]

    assert erased(Model()) == [True, False]
    assert erased(Model(augment={"erase": 0.5})) == [True, True]


def test_characters_are_never_mirrored():
    for settings in (Model(), Model(task="glyphs"), Model(method="finetune", preset="best")):
        plan = choose(settings, DIGITS, gpu=False)
        assert not plan.augment.flip
        assert plan.views == 1


def test_an_original_keeps_its_settings_until_the_recipe_changes_one():
    plan = choose(Model(network="original-handwriting", task="glyphs"), DIGITS, gpu=False)
    assert (plan.batch, plan.epochs, plan.schedule, plan.patience) == (100, 38, "constant", 0)
    assert choose(Model(network="original-ages", epochs=2), PHOTOS, gpu=False).epochs == 2


def test_more_photos_do_not_change_a_frozen_plan():
    assert choose(Model(), PHOTOS, gpu=False) == choose(Model(), replace(PHOTOS, pictures=9000), gpu=True)


def test_features_are_named_by_network_and_size():
    names = [*catalog.BACKBONES, f"hf://a/b.c@{40 * '0'}", f"hf://a/b-c@{40 * '0'}", "keras-hub:x/../y"]
    keys = {choose(Model(network=name), PHOTOS, gpu=False).features_key for name in names}
    keys.add(choose(Model(size=224), PHOTOS, gpu=False).features_key)
    assert len(keys) == len(names) + 1
    assert not any("/" in key for key in keys)


def test_a_changed_glyph_changes_the_plan(tmp_path):
    plans = []
    for content in (b"one", b"two"):
        (tmp_path / "0.png").write_bytes(content)
        plans.append(choose(Model(task="glyphs", glyphs=str(tmp_path)), DIGITS, gpu=False))
    assert plans[0] != plans[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": "resnet81"}, "Did you mean 'resnet18'"),
        ({"size": 150}, "multiple of 14, such as 154"),
        ({"network": "original-ages", "size": 32}, "46 px or more"),
        ({"method": "frozen", "epochs": 3}, "no effect on a frozen network"),
        ({"network": "small-cnn", "method": "frozen"}, "cannot be trained as"),
        ({"network": "vgg16", "task": "glyphs"}, "cannot draw glyphs"),
        ({"font": "a.ttf"}, "task: glyphs"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        choose(Model(**settings), PHOTOS, gpu=False)


def test_the_interface_imports_no_framework():
    program = (
        "import sys; from picmill.models import presets, training; from picmill.models.export import checked;"
        "from picmill.training import versions;"
        "print(*sorted({'keras', 'huggingface_hub', 'tensorflow', 'openvino', 'scipy', 'prefect'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.strip() == b""
