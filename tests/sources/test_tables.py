import gzip
import io
import struct
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from picmill.core.errors import UserError
from picmill.core.reasons import Reason, Unusable
from picmill.sources.adience import label_of
from tests.sources.source_helpers import listed

A, B = "http://a.test/1.jpg?w=1,2", "http://a.test/2.jpg"
CLEAN = f'url,label,year,split\n"{A}",café,2015,train\n{B},3,2016,test\n'
ROWS = [(A, "café", 2015, "train"), (B, "3", 2016, "test")]


def read(tmp_path, content, name="list.csv", kind="urls", **settings):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return listed({"kind": kind, "path": tmp_path / name} | settings)


def rows(inputs):
    return [(each.source, each.label, each.year, each.split) for each in inputs]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("split\n", "split,caption\n").replace("train", 'train,"Two,\nlines"'),
        "Image\nExported today, by hand\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        f"sep=;\nImage URL; Class ;YEAR;Usage;\n{A};cafe\u0301;2015-06-01;Training;\n{B};3,0;2.016;PrivateTest;\n",
        f"\tsplit\tyear\tlabel\turl\n0\ttrain\t2015.0\tcafé\t{A}\n1\ttest\t2016\t3.0\t{B}",
        CLEAN.replace(f"{B},", f"url,label,year,split\n{B},"),
    ],
)
def test_a_list_saved_in_other_ways_reads_the_same(tmp_path, content):
    assert rows(read(tmp_path, content)) == ROWS


def test_other_encodings_gzip_and_parquet(tmp_path):
    assert rows(read(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16")) == ROWS
    assert rows(read(tmp_path, gzip.compress(CLEAN.encode()), "list.csv.gz")) == ROWS
    table = pa.table(list(zip(*ROWS, strict=True)), names=["URL", "kind", "year", "split"])
    pq.write_table(table, tmp_path / "a.parquet")
    assert rows(listed({"kind": "urls", "path": tmp_path / "a.parquet", "columns": {"label": "kind"}})) == ROWS


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN.encode("utf-16"), "encoding"),
        (CLEAN.encode("utf-16-le"), "encoding"),
        (CLEAN.encode("cp1252"), "encoding"),
        (CLEAN.replace("url", "where"), "names one `url`"),
        (CLEAN.partition("\n")[2], "no header"),
        (CLEAN.replace("year", "label"), "two columns"),
        (CLEAN.replace("2016", "'16"), "line 3.*not a year"),
        (CLEAN.replace("test\n", "tset\n"), "line 3.*not a split"),
        (CLEAN.replace("café", '"café'), "line 2.*quote"),
        (f'url,note\n{B},"5 inch\n{B},x\n', "line 2.*quote"),
        ("name,label\nx,y\n", "no column 'url'.*name,label"),
        ("url,label\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_list_that_cannot_be_read_says_why(tmp_path, content, said):
    with pytest.raises(UserError, match=said):
        read(tmp_path, content)


@given(
    header=st.sampled_from(["", "url,label\n", "path;year\n", "pixels\tsplit\n"]),
    pieces=st.lists(st.sampled_from([*"\"',;\t\r\n \0#[@%1é", B, "http://", "1 2 3 4", "train", "9" * 30])),
    kind=st.sampled_from(["urls", "table"]),
)
def test_any_text_gives_rows_or_a_message(tmp_path_factory, header, pieces, kind):
    try:
        inputs = read(tmp_path_factory.getbasetemp(), header + "".join(pieces), "any.txt", kind)
    except UserError as error:
        assert "any.txt" in str(error)
    else:
        assert inputs and all(each.key or each.reason for each in inputs)


def test_a_named_column_must_exist(tmp_path):
    with pytest.raises(UserError, match="no column 'who'. Its columns are 'url'"):
        read(tmp_path, CLEAN, columns={"group": "who"})


def test_plain_text_lists(tmp_path):
    inputs = read(tmp_path, f"# mine\n\n{A}\n{B} flat tire\nnonsense\n", "list.txt")
    assert [(each.source, each.label) for each in inputs[:2]] == [(A, None), (B, "flat tire")]
    assert inputs[2].reason is Reason.BAD_ROW


def test_every_bad_row_is_accounted_for(tmp_path):
    inputs = read(tmp_path, f"url,label\n,a\nfile:///a.jpg,a\n{A},a\nhttp://me:secret@a.test/,a\n{B},N/A\n")
    assert [each.reason for each in inputs] == ["bad_row", "bad_url", "bad_row", "bad_url", None]
    assert "secret" not in repr(inputs) and inputs[-1].label is None


def test_a_table_of_paths(tmp_path):
    (tmp_path / "img").mkdir()
    (tmp_path / "img/e\u0301.jpg").write_bytes(b"one")
    there, absent = read(tmp_path, "File name,class,person\nimg\\é.jpg,a,ann\nno.jpg,b,\n", kind="table")
    assert (there.read(), there.label, there.group, absent.reason) == (b"one", "a", "ann", Reason.MISSING)
    with pytest.raises(UserError, match="`root`"):
        read(tmp_path, "path,label\né.jpg,a\n", kind="table")
    assert read(tmp_path, "path,label\né.jpg,a\n", kind="table", root=str(tmp_path / "img"))[0].read() == b"one"


def test_a_table_of_pixels(tmp_path):
    table = "emotion,pixels,Usage\n0,0 1 2 255,PublicTest\n1,1 2 3,Training\n1,1 2 3 256,Training\n1,1 x 3 4,Training\n"
    good, *bad = read(tmp_path, table, kind="table", aliases={0: "angry"})
    image = Image.open(io.BytesIO(good.read()))
    assert (image.size, image.tobytes(), good.label, good.split) == ((2, 2), b"\0\1\2\xff", "angry", "val")
    for each in bad:
        with pytest.raises(Unusable):
            each.read()
    assert Image.open(io.BytesIO(read(tmp_path, table, kind="table", width=3)[1].read())).size == (3, 1)


def test_idx_files(tmp_path):
    images = struct.pack(">4I", 0x803, 2, 2, 3) + bytes(range(12))
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
    source = {"kind": "idx", "path": tmp_path}
    with pytest.raises(UserError, match="lacks the t10k labels"):
        listed(source)
    (tmp_path / "t10k-labels.idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 2) + b"\0\7")
    assert [(each.label, each.split) for each in listed(source)] == [("0", "test"), ("7", "test")]
    assert listed(source)[1].read() == b"P5\n3 2\n255\n" + bytes(range(6, 12))
    assert listed(source | {"transpose": True})[0].read() == b"P5\n2 3\n255\n\0\3\1\4\2\5"
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(images[:-1]))
    with pytest.raises(UserError, match="cut short"):
        listed(source)


def test_adience_folds(tmp_path):
    (tmp_path / "aligned/u").mkdir(parents=True)
    for fold, age in enumerate(["(25, 32)", "(15, 20)", "None", "57", "35"]):
        header = "user_id\toriginal_image\tface_id\tage\n"
        (tmp_path / f"fold_{fold}_data.txt").write_text(f"{header}u\ta.jpg\t{fold}\t{age}\n")
        if fold < 4:
            (tmp_path / f"aligned/u/landmark_aligned_face.{fold}.a.jpg").write_bytes(b"face")
    inputs = listed({"kind": "adience", "path": tmp_path, "test_fold": 1})
    assert [each.reason or each.label for each in inputs] == ["young", "child", "no_label", "old", "missing"]
    assert [(each.fold, each.split, each.group) for each in inputs[:2]] == [(0, "train", "u/0"), (1, "test", "u/1")]
    assert [label_of(age, "ranges") for age in ("(38, 48)", "2", "35", "(8, 23)")] == ["38-43", "0-2", None, "15-20"]


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("kind", "name", "path", "splits"),
    [
        ("table", "fer2013", "fer2013.csv", {"train": 28709, "val": 3589, "test": 3589}),
        ("idx", "mnist", "", {"train": 60000, "test": 10000}),
        ("adience", "adience", "", {"train": 14886, "test": 4484}),
    ],
)
def test_real_totals_match_their_rows(sample, kind, name, path, splits):
    assert Counter(each.split for each in listed({"kind": kind, "path": sample(name) / path})) == splits
