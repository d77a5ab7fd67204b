import base64
import math
import re
from dataclasses import fields, replace
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from picmill.core.wording import percent
from picmill.evaluation.scores import score
from picmill.report.comparison import Contender, comparison_markdown, render_comparison
from picmill.report.page import OnNew, Scored, render_evaluation, render_report
from picmill.report.plots import learning_curves
from picmill.report.summary import summary_markdown
from tests.report.made import AWKWARD, SCRIPT, content, picture, pictures

RANKED = [
    Contender(
        title=title,
        version="v",
        accuracy=a,
        interval=(a - 0.04, a + 0.04),
        seconds=s,
        megabytes=9,
        pictures_per_second=80,
    )
    for title, a, s in [("DINOv2", 0.88, 40), (SCRIPT, 0.84, 300), ("Original", 0.52, 0)]
]


def plots_in(markdown):
    found = re.findall(r"data:image/svg\+xml;base64,([^)]+)", markdown)
    return ["".join(ElementTree.fromstring(base64.b64decode(plot)).itertext()) for plot in found]


@pytest.mark.parametrize("width", [1280, 360])
def test_the_report_works_offline_and_class_names_stay_text(show, width):
    asked = []
    made = content(pictures=lambda names: asked.append(names) or pictures(names))
    page = show(render_report(made), width)

    assert len(asked) == 1
    assert made.scores.finding in page.inner_text("main > :first-child")
    assert page.locator("script").count() == 0
    assert SCRIPT in page.inner_text("#classes") and "=1+1" in page.inner_text("#classes")
    assert all(name in page.text_content("#confusion svg") for name in ("青山学院", "서울대학교", "北京大学"))
    assert "637 found = 630 kept + 7 dropped" in page.inner_text("#inputs")
    assert "1 of 126 test pictures" in page.inner_text("#audit")
    assert "3 clusters of copies, 2 with conflicting classes" in page.inner_text("#copies")
    assert made.previous[0] in page.inner_text("#change")
    sureness = [float(number) for number in re.findall(r"([\d.]+)% sure", page.inner_text("#mistakes"))]
    assert sureness and sureness == sorted(sureness, reverse=True)
    for words in ("says nothing reliable about a person", "CC BY 4.0: 315 pictures", "keras 3.15.1"):
        assert words in page.inner_text("main")


def test_a_refused_inconclusive_model_says_so_and_survives_missing_pictures(show):
    made = content(signal=0, pictures=lambda names: {}, history=[])
    page = show(render_report(made))
    assert "Inconclusive" in page.inner_text("#verdict")
    assert "run `picmill promote contest`" in page.inner_text("#gate")
    assert "not stored" in page.inner_text("#samples")


def test_glyphs_folds_refits_and_a_perfect_first_model(show):
    extras = {"sheet": picture("00112233445566", "PNG"), "folds": [0.5, 0.7], "refit": "abc123", "generated": True}
    page = show(render_report(content(["0", "1"], signal=50, previous=None, **extras)))
    assert page.locator("#sheet img").count() == 1
    assert page.locator("#mistakes, #change").count() == 0
    assert all(words in page.inner_text("#verdict") for words in ("100.0%", "Mean of 2 folds", "abc123", "generated"))


@pytest.mark.parametrize("width", [1280, 360])
def test_mistakes_are_explained_and_confidence_can_be_chosen(show, width):
    made, asked = content(), []
    answers = replace(made.predictions, unfamiliar=np.arange(126) < 9)
    similar = [item for item in made.items if item.split == "train"][:2]

    def explain(row):
        asked.append(row)
        return Image.new("RGB", (200, 123)), similar

    made = replace(made, predictions=answers, scores=score(answers), explain=explain)
    page = show(render_report(made), width)

    assert asked and not answers.right[asked].any() and len(set(answers.units[asked])) == len(asked)
    heights = page.eval_on_selector_all("#mistakes img", "all => all.map(image => image.naturalHeight)")
    assert heights == [123, 128, 128] * len(asked)
    assert "9 of 126 test pictures" in page.inner_text("#confidence")
    assert page.eval_on_selector("#confidence .scroll", "table => table.scrollWidth <= table.clientWidth")
    accuracies = page.locator("#confidence td b").all_inner_texts()
    assert accuracies == [percent(level.accuracy) for level in made.scores.levels]


def test_a_report_on_new_pictures_claims_no_gate_audit_or_training(show):
    shared = {field.name: getattr(made, field.name) for made in [content()] for field in fields(Scored)}
    page = show(render_evaluation(OnNew(**shared, left_out="Left out: 3 pictures.", checked=False)), 360)
    assert "Not fully checked" in page.inner_text("#novelty") and "3 pictures" in page.inner_text("#novelty")
    assert page.locator("#gate, #audit, #training, #change").count() == 0
    assert page.locator("#verdict, #confidence, #mistakes").count() == 3
    assert not re.search("test split|picmill review", page.inner_text("main"))


def test_hundreds_of_classes_keep_the_report_small(show):
    html = render_report(content([f"class {number}" for number in range(300)], count=4500))
    assert len(html) < 1_000_000
    assert "24 classes in the most mistakes, of 300" in show(html, 360).inner_text("#confusion")


@pytest.mark.parametrize(
    ("history", "plots"),
    [
        ([{"epoch": 1, "loss": 0.0}], 1),
        ([{"epoch": 0, "accuracy": 1.0, "loss": math.nan}, {"epoch": 1, "val_loss": math.inf}], 1),
        ([{"strength": 10.0**n, "val_loss": 1 + n**2, "val_accuracy": 0.5} for n in range(-5, 5)], 2),
    ],
)
def test_curves_take_short_flat_and_diverged_histories(history, plots):
    curves = learning_curves(history)
    assert len(curves) == plots
    assert all("<polyline" in curve and not re.search(r"\b(nan|inf)\b", curve) for curve in curves)


def test_the_summary_has_plots_and_nothing_to_forget():
    made = content(pictures=None)
    markdown = summary_markdown(made)
    html = MarkdownIt().enable("table").render(markdown)
    assert "<script" not in html and "<a " not in html
    assert "<td>a &quot;b&quot; | [c](d) &amp; \x07</td>" in html
    assert "Better than guessing" in html
    plots = plots_in(markdown)
    assert len(plots) == 4 and AWKWARD[2] in plots[0]
    whole = markdown + "".join(plots)
    assert not re.search("jpeg|https|person-|unit-", re.sub(r"base64,[^)]+", "", whole))
    assert not any(item.picture in whole for item in made.items if item.picture)


@pytest.mark.parametrize("width", [1280, 360])
def test_the_comparison_ranks_models_and_admits_a_close_call(show, width):
    page = show(render_comparison("cars", "d1", RANKED), width)
    assert f"overlaps that of {SCRIPT}, so" in page.inner_text(".finding")
    assert page.locator("td b").all_inner_texts() == ["88.0%", "84.0%", "52.0%"]
    assert page.locator(".plots svg").count() == 2


def test_the_comparison_as_markdown():
    markdown = comparison_markdown([RANKED[0], RANKED[2]])
    assert "lies above every other" in markdown
    assert "| 1. DINOv2 | 88.0% | 84.0% to 92.0% | 40.0 s | 9.0 MB | 80 | v |" in markdown
    assert len(plots_in(markdown)) == 1
    assert "<script" not in comparison_markdown(RANKED)
