"""What every kind of source promises. A new entry in the table fails here until it has an example."""

import io
import struct
from collections import Counter
from dataclasses import replace
from typing import get_args

import pytest
from PIL import Image

from picmill.core.errors import PicmillError
from picmill.recipe.crawl import Crawl
from picmill.recipe.sources import Source, own_hosts
from picmill.sources.preview import preview
from picmill.sources.registry import KINDS
from picmill.web.client import Client
from tests.servers import Engines, PortalSite, picture
from tests.sources.source_helpers import listed, parse

# Each example holds two pictures of each of two classes, which its aliases call "one" and "two".
FILES = [(label, f"{label}/{number}.jpg") for label in "ab" for number in range(2)]
ALIASES = {"a": "one", "b": "two"}


def folder(root, site):
    for label, name in FILES:
        (root / label).mkdir(exist_ok=True)
        (root / name).write_bytes(picture(name))
    return {"path": root}


def table(root, site):
    folder(root, site)
    (root / "table.csv").write_text("path,label\n" + "".join(f"{name},{label}\n" for label, name in FILES))
    return {"path": root / "table.csv"}


def urls(root, site):
    site.routes |= {f"/{name}": picture(name) for _, name in FILES}
    (root / "urls.csv").write_text("url,label\n" + "".join(f"{site.url('/' + name)},{of}\n" for of, name in FILES))
    return {"path": root / "urls.csv"}


def idx(root, site):
    (root / "train-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 4, 4, 4) + bytes(range(64)))
    (root / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 4) + bytes([0, 0, 1, 1]))
    return {"path": root, "aliases": {"0": "one", "1": "two"}}


def adience(root, site):
    (root / "aligned/u").mkdir(parents=True)
    for fold, age in enumerate(["5", "5", "70", "70", "None"]):
        (root / f"fold_{fold}_data.txt").write_text(f"user_id\toriginal_image\tface_id\tage\nu\ta.jpg\t{fold}\t{age}\n")
        (root / f"aligned/u/landmark_aligned_face.{fold}.a.jpg").write_bytes(picture(fold))
    return {"path": root, "aliases": {"child": "one", "old": "two"}}


def portal(root, site):
    site.add("a2020", 1)
    site.add("b2020", 1)
    return site.source()


def search(root, site):
    site.results = {"a": 2, "b": 2}
    return {"engine": "openverse", "endpoint": site.url(), "classes": {"a": "a", "b": "b"}}


EXAMPLES = {write.__name__: write for write in (folder, table, urls, idx, adience, portal, search)}


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def site(kind):
    with Engines({}) if kind == "search" else PortalSite({}) as site:
        yield site


@pytest.fixture
def example(kind, tmp_path, site):
    assert kind in EXAMPLES, f"write an example of a {kind} source"
    settings = {"kind": kind, "aliases": ALIASES} | EXAMPLES[kind](tmp_path, site)
    return {name: str(value) if name == "path" else value for name, value in settings.items()}


def usable(settings):
    return [each for each in listed(settings) if not each.reason]


def test_the_recipe_the_table_and_the_examples_have_the_same_kinds():
    sections = get_args(get_args(Source)[0])
    assert sorted(section.model_fields["kind"].default for section in sections) == sorted(KINDS) == sorted(EXAMPLES)


def test_order_and_keys_do_not_vary(example):
    # A URL may carry a cache-buster, which its key leaves out.
    first, second = ([replace(each, read=None, source="") for each in listed(example)] for _ in range(2))
    assert first == second
    assert len({each.key for each in first}) == len(first) >= 4


def test_classes_go_through_the_aliases(example):
    assert Counter(each.label for each in usable(example)) == {"one": 2, "two": 2}


def test_each_input_is_a_picture_to_read_or_a_url_to_fetch(example):
    inputs, client = usable(example), Client(Crawl(delay=0), ["127.0.0.1"])
    assert {each.read is None for each in inputs} == {parse(example).remote}
    files = {each.read() if each.read else client.get(each.source).body for each in inputs}
    assert len(files) == 4 and all(Image.open(io.BytesIO(file)).convert("L").getbbox() for file in files)


def test_only_a_source_that_names_its_server_asks_one_while_listing(example, site):
    listed(example)
    assert own_hosts([parse(example)]) == (["127.0.0.1"] if site.log else [])


def test_a_source_that_is_not_there_is_named(example, site, tmp_path):
    site.routes.clear()
    if "path" in example:
        example["path"] = str(tmp_path / "absent")
    with pytest.raises(PicmillError) as caught:
        listed(example)
    assert (example.get("path") or example.get("url") or example["engine"]) in str(caught.value)


def test_a_pattern_that_matches_nothing_is_an_error(example):
    with pytest.raises(PicmillError, match="pattern"):
        listed(example | {"pattern": "(?P<group>nowhere)"})


def test_a_preview_names_the_source_and_counts_its_classes(example, kind):
    (shown,) = preview([parse(example)], Crawl(delay=0))["sources"]
    assert shown["source"].startswith(f"{kind} ") and "/" not in shown["source"]
    assert {label: counts["pictures"] for label, counts in shown["classes"].items()} == {"one": 2, "two": 2}
