"""Several models on one dataset version, in one table and one plot."""

from markupsafe import Markup
from pydantic import BaseModel

from picmill.core.wording import listed, percent, span
from picmill.report.markup import duration, markdown_plot, markdown_table, markdown_text, render
from picmill.report.svg import BLUE, MUTED, Axis, Frame, drawing, text


class Contender(BaseModel):
    """Its accuracy and interval are measured on the validation split."""

    title: str
    version: str
    accuracy: float
    interval: tuple[float, float]
    seconds: float  # of training
    megabytes: float
    pictures_per_second: float


def render_comparison(name: str, dataset_version: str, ranked: list[Contender]) -> str:
    return render(
        "comparison.html",
        name=name,
        dataset_version=dataset_version,
        ranked=ranked,
        sentence=_sentence(ranked),
        plots=[_by_training_time(ranked), _by_speed(ranked)],
    )


def comparison_markdown(ranked: list[Contender]) -> str:
    header = ["Model", "Validation accuracy", "95% interval", "Training", "Size", "Pictures a second", "Version"]
    rows = [
        [
            f"{place}. {entry.title}",
            percent(entry.accuracy),
            span(entry.interval),
            duration(entry.seconds),
            f"{entry.megabytes:,.1f} MB",
            f"{entry.pictures_per_second:,.0f}",
            entry.version,
        ]
        for place, entry in enumerate(ranked, 1)
    ]
    plot = markdown_plot("Accuracy and training time", _by_training_time(ranked))
    return f"{markdown_text(_sentence(ranked))}\n\n{markdown_table(header, rows)}\n\n{plot}\n"


def _sentence(ranked: list[Contender]) -> str:
    best, *others = ranked
    sentence = f"{best.title} ranks first, with {percent(best.accuracy)} on the validation split."
    if close := [entry.title for entry in others if entry.interval[1] >= best.interval[0]]:
        return f"{sentence} Its interval overlaps that of {listed(close)}, so their order may be luck."
    return f"{sentence} Its interval lies above every other." if others else sentence


def _by_training_time(ranked: list[Contender]) -> Markup:
    return _scatter(ranked, "seconds of training", [entry.seconds for entry in ranked])


def _by_speed(ranked: list[Contender]) -> Markup:
    return _scatter(ranked, "pictures predicted a second", [entry.pictures_per_second for entry in ranked])


def _scatter(ranked: list[Contender], title: str, values: list[float]) -> Markup:
    """Points carry their rank in the table: titles would collide."""
    values = [max(value, 0.01) for value in values]  # the axis is logarithmic
    ends = [end for entry in ranked for end in entry.interval]
    frame = Frame(Axis.decades(title, values), Axis.shares("Validation accuracy", ends))
    parts = frame.grid()
    for place, (entry, x) in reversed(list(enumerate(zip(ranked, values, strict=True), 1))):
        colour = BLUE if place == 1 else MUTED
        parts += [
            frame.line([(x, end) for end in entry.interval], colour, opacity=0.5),
            frame.dot(x, entry.accuracy, colour, 5, entry.title),
            text(str(place), frame.x(x) + 9, frame.y(entry.accuracy), "start", colour, font_weight=700),
        ]
    return drawing(f"Validation accuracy by {title}", parts)
