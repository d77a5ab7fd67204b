import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

from picmill.core import workers
from picmill.dataset import exporting, preparing
from picmill.images import budget, colours
from picmill.images.decode import Original, decode
from picmill.images.prepare import Preparer
from picmill.inference import model
from picmill.recipe.pictures import Faces, Pictures
from tests.copies.shelf import Shelf
from tests.images.scenes import encoded, scene

PICTURE = scene(1)
READY = Preparer(Pictures(), None)


def in_mode(mode):
    if mode == "I;16":  # only its last rows show that it has more than 8 bits
        return Image.fromarray(np.asarray(PICTURE.convert("L"), np.uint16) * np.uint16([1] * 170 + [16] * 10)[:, None])
    translucent = Image.merge("RGBA", [*PICTURE.split(), Image.linear_gradient("L").resize(PICTURE.size)])
    return translucent.convert(mode)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16", "F"])
def test_converting_in_tiles_changes_no_pixel(monkeypatch, mode):
    file = encoded(in_mode(mode), "TIFF" if mode in ("CMYK", "F") else "PNG")
    whole = decode(file)
    for pixels in (100, 5000):
        monkeypatch.setattr(colours, "TILE_PIXELS", pixels)
        assert decode(file) == whole


@pytest.mark.parametrize(
    "work",
    [
        lambda file: preparing._rows(READY, "id", file),
        lambda file: preparing._rows(Preparer(Pictures(), Faces(detector="haar")), "id", file),
        lambda file: model._prepared(READY, file),
        lambda file: exporting._clean(file)[1].close(),
    ],
    ids=["build", "faces", "predict", "export"],
)
def test_pictures_that_do_not_fit_together_take_turns(monkeypatch, work):
    file, inside, seen, real = encoded(PICTURE), [], [], Original._unturned

    def watched(*arguments):
        inside.append(1)
        time.sleep(0.02)
        seen.append(len(inside))
        inside.pop()
        return real(*arguments)

    def most_at_once():
        seen.clear()
        list(workers.on_threads(work, [file] * 6, threads=6))
        return max(seen)

    monkeypatch.setattr(Original, "_unturned", watched)
    assert most_at_once() > 1
    monkeypatch.setattr(budget, "THREADS_BYTES", Original(file).memory() // 2)
    assert most_at_once() == 1


def test_a_huge_picture_in_a_small_file_is_not_decoded_by_a_worker(monkeypatch, tmp_path):
    huge = encoded(PICTURE.convert("1").resize((4000, 4000)))
    files = [encoded(PICTURE), huge, b"text", encoded(PICTURE, "GIF")]
    from_workers = []

    def in_chunks(*arguments):
        from_workers.extend(workers.in_chunks(*arguments))
        return from_workers

    monkeypatch.setattr(preparing, "cores", lambda: 8)
    monkeypatch.setattr(preparing, "in_chunks", in_chunks)
    assert len(huge) < 2 * preparing.SMALL_BYTES
    monkeypatch.setattr(preparing, "SMALL_BYTES", max(map(len, files)))
    shelf = Shelf(tmp_path)
    assert shelf.add(files) == list(shelf.prepared.rows())
    assert [bool(row["blob"]) for row in shelf.prepared.rows().values()] == [True, True, False, True]
    assert [bool(rows) for rows in from_workers] == [True, False, True, True]


def test_only_a_jpeg_of_one_scan_is_cheaper_when_reduced():
    plain, progressive = (Original(encoded(PICTURE, "JPEG", progressive=way)) for way in (False, True))
    assert plain.memory(0.05) < plain.memory() / 50
    assert progressive.memory(0.05) == progressive.memory()


def test_eight_threads_stay_within_the_budget(tmp_path):
    Image.new("RGBA", (3000, 3000), (200, 40, 40, 100)).save(tmp_path / "large.png", compress_level=1)
    program = """
import pathlib, re, sys
from picmill.images import budget
from picmill.images.prepare import Pictures, Preparer
from picmill.core.workers import on_threads
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) * 1024
budget.THREADS_BYTES, before = 200_000_000, peak()
list(on_threads(Preparer(Pictures(), None).prepare, [pathlib.Path(sys.argv[1]).read_bytes()] * 8, 8))
print(peak() - before)
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "large.png"], capture_output=True, check=True)
    assert int(done.stdout) < 220_000_000
