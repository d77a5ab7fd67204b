"""A model's report in short, as Markdown. It holds no picture, URL or group name, so `forget` need not touch it."""

from collections.abc import Callable

from picmill.core.wording import percent, span
from picmill.evaluation.audit import audit
from picmill.report import plots
from picmill.report.markup import markdown_plot, markdown_table, markdown_text
from picmill.report.page import Content, figures

_MOST_CLASSES = 30


def summary_markdown(content: Content, reword: Callable[[str], str] = str) -> str:
    scores = content.scores
    verdict = "better than guessing" if scores.verdict == "above_baseline" else "inconclusive"
    name = "Balanced accuracy" if scores.balanced else "Accuracy"
    headline = [
        [name, percent(scores.headline.accuracy), f"95% interval {span(scores.headline.interval)}"],
        ["Baseline", percent(scores.headline.baseline), "always answering the commonest class"],
        *([figure.name, figure.value, figure.meaning] for figure in figures(content)),
    ]
    weakest = sorted(scores.classes, key=lambda entry: entry.f1)[:_MOST_CLASSES]
    classes = [[c.name, f"{c.pictures:,}", percent(c.precision), percent(c.recall), f"{c.f1:.3f}"] for c in weakest]
    blocks = [
        f"# {markdown_text(content.name)}: {verdict}",
        markdown_text(scores.sentence),
        markdown_text(reword(content.decision.reason)),
        markdown_text(audit(content.items, content.scenes).sentence),
        markdown_text(f"Model {content.model_version} ({content.plan_title}), dataset {content.dataset_version}."),
        markdown_text(f"The refit {content.refit}, trained on all the data, carries this score.")
        if content.refit
        else "",
        markdown_table(["Figure", "Value", "Note"], headline),
        "## Plots",
        markdown_plot("Confusion matrix", plots.confusion(scores)),
        markdown_plot("Calibration", plots.calibration(scores)),
        *(markdown_plot("Learning curve", curve) for curve in plots.learning_curves(content.history)),
        "## Classes, weakest first"
        if len(weakest) == len(scores.classes)
        else f"## The {len(weakest)} weakest classes",
        markdown_table(["Class", "Test pictures", "Precision", "Recall", "F1"], classes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
