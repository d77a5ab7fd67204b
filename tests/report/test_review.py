import json

import pytest

from picmill.core.errors import UserError
from picmill.core.hashing import fingerprint
from picmill.reviews.page import Choice, read_decisions, render_review
from picmill.reviews.suspects import Suspect
from tests.report.made import AWKWARD, SCRIPT, dataset, pictures


@pytest.mark.parametrize("width", [1280, 360])
def test_picking_saving_and_reading_back(show, tmp_path, width):
    items = dataset(AWKWARD, 105)
    suspects = [Suspect(item, "青山学院", 0.9) for item in items[:5]]
    page = show(render_review("cars", suspects, [items[50]], items, pictures), width)
    assert page.is_disabled("#save")
    assert "Classes conflict" in page.locator(".cluster").first.inner_text()

    def pick(picture, action):
        card = page.locator(f"[data-picture='{picture}']").first
        card.get_by_role("button", name=action).click()
        return card

    pick(items[0].picture, "Keep")
    assert page.locator("#flagged [aria-pressed=true]").all_inner_texts() == ["Keep"]  # the same picture, blurred
    pick(items[1].picture, "Relabel")
    pick(items[2].picture, "Drop")
    pick(items[2].picture, "Drop")
    pick(items[50].picture, "Drop")
    pick(fingerprint("blank"), "Keep")
    identical = pick(fingerprint("same"), "Relabel")
    assert identical.get_by_role("button", name="Keep").count() == 0
    identical.get_by_role("combobox").select_option(value=SCRIPT)
    assert page.inner_text("#count") == "5 decisions, not saved"
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.suggested_filename == "cars-review.json"
    download.value.save_as(tmp_path / "saved.json")

    assert read_decisions(tmp_path / "saved.json", "cars") == {
        items[0].picture: Choice(action="keep"),
        items[1].picture: Choice(action="relabel", label="青山学院"),
        items[50].picture: Choice(action="drop"),
        fingerprint("blank"): Choice(action="keep"),
        fingerprint("same"): Choice(action="relabel", label=SCRIPT),
    }


def test_a_large_dataset_gives_a_page_of_bounded_size():
    items = dataset(["a", "b"], 6000)
    for number, item in enumerate(items[:6000]):
        item.cluster, item.flags = str(number // 2), ["dark"]
    html = render_review("big", [Suspect(item, "c", 0.5) for item in items[:6000]], [], items, lambda names: {})
    assert html.count("<article") <= 300 + 120 + 200
    assert "The first 100 of 3,002 clusters" in html


def test_nothing_to_review(show):
    assert "Nothing to review" in show(render_review("clean", [], [], [], pictures)).inner_text("main")


def saved(choice, project="cars"):
    return json.dumps({"project": project, "decisions": {"abc": choice}}).encode()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, "Cannot read"),
        (b"<html>", "Invalid JSON"),
        (b"\xff\xfe", "Invalid JSON"),
        (b"[" * 100_000, "Invalid JSON"),
        (b"{}", "project: Field required"),
        (saved({"action": "burn"}), "decisions.abc.action"),
        (saved({"action": "relabel", "label": " "}), "relabel needs a label"),
        (saved({"action": "drop"}, "ages"), "'ages', not 'cars'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, data, words):
    if data:
        (tmp_path / "file.json").write_bytes(data)
    with pytest.raises(UserError, match=words):
        read_decisions(tmp_path / "file.json", "cars")


def test_a_decomposed_label_joins_its_class():
    assert Choice(action="relabel", label="\u1112\u1161\u11ab").label == "한"
