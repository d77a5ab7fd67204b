import os
import shutil
import unicodedata
import zipfile

import pytest

from picmill.core.errors import UserError
from picmill.core.reasons import Reason, Unusable
from picmill.images.decode import MAX_BYTES
from picmill.sources import trees
from tests.servers import Site, served
from tests.sources.source_helpers import listed


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(os.fsencode(name))
    return root


def folder(path, **settings):
    return listed({"kind": "folder", "path": path} | settings)


def meanings(inputs):
    return {each.read().decode(): (each.split, each.label, each.group) for each in inputs if not each.reason}


LAYOUTS = [
    {"cat/1.jpg": (None, "cat", None), "dog/1.jpg": (None, "dog", None), "loose.JPG": (None, None, None)},
    {"a/ann/1.jpg": (None, "a", "ann"), "b/ann/day/1": (None, "b", "ann"), "b/images/1.png": (None, "b", None)},
    {"Training/a/1.jpg": ("train", "a", None), "val_set/a/x/1.jpg": ("val", "a", "x"), "test/1": ("test", None, None)},
    {"data/seg_train/a/1.jpg": ("train", "a", None), "data/seg_test/a/1.jpg": ("test", "a", None)},
    {"seg_train/seg_train/a/1.jpg": ("train", "a", None), "seg_test/seg_test/a/1.jpg": ("test", "a", None)},
    {"a/train/1.jpg": ("train", "a", None), "b/test/1.jpg": ("test", "b", None)},
    {"train/1.jpg": (None, "train", None), "bus/1.jpg": (None, "bus", None)},
    {"train/a/1.jpg": ("train", "a", None), "train/b/1.jpg": ("train", "b", None), "extra/1.jpg": (None, None, None)},
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_layouts_on_disk_and_in_archives(tmp_path, layout, packing):
    path = make(tmp_path / "photos", *layout)
    if packing:
        path = shutil.make_archive(str(tmp_path / "packed"), packing, tmp_path, "photos")
    assert meanings(folder(path)) == layout


def test_junk_stores_and_loops_are_passed_over(tmp_path):
    junk = [".DS_Store", "a/._1.jpg", "a/Thumbs.db", "__MACOSX/a/1.jpg", ".ipynb_checkpoints/1.jpg", ".picmill/x"]
    make(tmp_path, "a/1.jpg", "a/notes.txt", "store/picmill.json", "store/x.pack", *junk)
    (tmp_path / "a/up").symlink_to(tmp_path)
    (tmp_path / "a/gone.jpg").symlink_to("nowhere")
    (tmp_path / "a/self.jpg").symlink_to("self.jpg")
    os.mkfifo(tmp_path / "a/pipe.jpg")
    found = {each.source.rpartition("/")[2]: each.reason for each in folder(tmp_path)}
    assert found.pop("1.jpg") is None
    assert found == {
        "gone.jpg": "missing",
        "notes.txt": "not_image",
        "pipe.jpg": "not_image",
        "self.jpg": "unreachable",
    }


def test_names_in_any_form(tmp_path):
    make(tmp_path, "ガ한/1.jpg", unicodedata.normalize("NFD", "ガ한/2.jpg"), os.fsdecode(b"caf\xe9/\xff.jpg"))
    inputs = folder(tmp_path)
    assert sorted(each.label for each in inputs) == ["caf\\xe9", "ガ한", "ガ한"]
    assert all(each.key.encode() and each.source.encode() and each.read() for each in inputs)


def test_the_key_changes_only_with_the_file(tmp_path):
    make(tmp_path, "a/1.jpg", "b/1.jpg")
    before = [each.key for each in folder(tmp_path)]
    (tmp_path / "b/1.jpg").write_bytes(b"changed!")
    assert [each.key == key for each, key in zip(folder(tmp_path), before, strict=True)] == [True, False]


def test_a_pattern_gives_group_and_year(tmp_path):
    make(tmp_path, "a/p7_2015.jpg", "b/x/other.jpg")
    inputs = folder(tmp_path, pattern=r"(?P<group>p\d+)_(?P<year>\d{4})", aliases={"b": "a"}, groups=False)
    assert [(each.label, each.group, each.year) for each in inputs] == [("a", "p7", 2015), ("a", None, None)]
    with pytest.raises(UserError, match="matches none.*a/p7_2015.jpg"):
        folder(tmp_path, pattern="(?P<group>q)")


@pytest.mark.parametrize(
    ("name", "said"),
    [("no", "does not exist"), ("", "no pictures"), ("a.csv", "not a folder"), ("a.zip", "Cannot read")],
)
def test_what_is_not_a_folder_of_pictures(tmp_path, name, said):
    make(tmp_path, "a.csv", "a.zip")
    with pytest.raises(UserError, match=said):
        folder(tmp_path / name)


def test_archive_limits_damage_and_name_encodings(tmp_path, monkeypatch):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("XXXX/1.jpg", bytes(1_000_000))
        archive.writestr("../b/2.jpg", b"sound", zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"XXXX", "青山".encode("cp932")).replace(b"sound", b"wound"))
    with pytest.raises(UserError, match="encoding"):
        folder(path)
    damaged, whole = folder(path, encoding="cp932")
    assert (whole.label, len(whole.read())) == ("青山", 1_000_000)
    with pytest.raises(Unusable) as caught:
        damaged.read()
    assert caught.value.reason is Reason.CORRUPT
    monkeypatch.setattr(trees, "FREE_EXPANSION", 1000)
    with pytest.raises(UserError, match="100 times its size"):
        folder(path, encoding="cp932")


def test_a_file_too_large_to_decode_is_not_read(tmp_path):
    make(tmp_path, "a/1.jpg")
    os.truncate(tmp_path / "a/1.jpg", MAX_BYTES + 1)
    assert [(each.reason, each.read) for each in folder(tmp_path)] == [(Reason.TOO_LARGE, None)]


def test_an_s3_prefix(monkeypatch):
    layout = {f"train/a/{n}.jpg": ("train", "a", None) for n in range(40)} | {"test/猫/1.jpg": ("test", "猫", None)}
    keys = [*layout, "train/", "train/a/.DS_Store", "store/picmill.json", "store/x.pack"]
    entries = "".join(f"<Contents><Key>in/{key}</Key><Size>9</Size><ETag>e</ETag></Contents>" for key in keys)
    routes = {f"/bucket/in/{key}": key.encode() for key in layout}
    with Site(routes | {"/bucket": served(f"<ListBucketResult>{entries}</ListBucketResult>".encode(), {})}) as site:
        for name, value in {"ENDPOINT_URL": site.url(), "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        assert meanings(folder("s3://bucket/in")) == layout
    assert len(site.log) == 1 + len(layout)
