"""The plots of a model's report."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup

from picmill.core.wording import counted, percent
from picmill.evaluation.scores import Scores
from picmill.report.svg import BLUE, INK, PALE, RED, Axis, Frame, drawing, shortened, tag, text, text_width

MOST_CONFUSED = 24  # classes; a larger matrix cannot be read
_MOST_DOTS = 40


def learning_curves(history: Sequence[Mapping[str, float]]) -> list[Markup]:
    """Accuracy and loss by epoch or, for a fitted head, by the strength of its regularisation."""
    by_strength = any("strength" in row for row in history)
    steps = [row.get("strength" if by_strength else "epoch", number) for number, row in enumerate(history, 1)]
    plots = []
    for measure, axis in (("accuracy", Axis.shares), ("loss", Axis.around)):
        lines = {}
        for key, legend in ((measure, ("training", PALE)), (f"val_{measure}", ("validation", BLUE))):
            path = [(step, row.get(key, math.nan)) for step, row in zip(steps, history, strict=True)]
            if path := sorted(point for point in path if math.isfinite(point[1])):
                lines[legend] = path
        if not lines:
            continue
        across = Axis.decades("regularisation", steps) if by_strength else Axis.around("epoch", steps, finest=1)
        frame = Frame(across, axis(measure.capitalize(), [y for path in lines.values() for _, y in path]))
        parts = frame.grid(list(lines))
        for (_, colour), path in lines.items():
            parts.append(frame.line(path, colour))
            parts += [frame.dot(x, y, colour, 3.5) for x, y in path if len(path) <= _MOST_DOTS]
        plots.append(drawing(f"{measure.capitalize()} by {across.title}", parts))
    return plots


def calibration(scores: Scores) -> Markup:
    frame = Frame(Axis.shares("confidence", [0, 1]), Axis.shares("Share right", [0, 1]))
    most = max(entry.pictures for entry in scores.calibration)
    parts = frame.grid([("ideal", PALE), ("this model", BLUE)])
    parts.append(frame.line([(0, 0), (1, 1)], PALE, stroke_dasharray="4 5"))
    parts.append(frame.line([(b.confidence, b.accuracy) for b in scores.calibration], BLUE, opacity=0.35))
    for b in scores.calibration:
        tip = f"{counted(b.pictures, 'picture')}: {percent(b.confidence)} sure, {percent(b.accuracy)} right"
        parts.append(frame.dot(b.confidence, b.accuracy, BLUE, 3 + 8 * math.sqrt(b.pictures / most), tip))
    return drawing("Calibration", parts)


def confusion(scores: Scores) -> Markup:
    """Each cell is shaded by its share of the true class. Of many classes, those in the most mistakes are shown."""
    counts = np.array(scores.confusion)
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CONFUSED])
    names = [shortened(scores.classes[index].name, 130) for index in shown]
    longest = max(map(text_width, names))
    cell = max(min(64, 340 // len(shown)), 28, round(text_width(str(counts.max()))) + 8)
    slanted = longest > cell - 4
    left, top = longest + 34, (longest * 0.72 if slanted else 8) + 40
    side = cell * len(shown)
    parts = [
        text("predicted", left + side / 2, 10, fill=INK, font_weight=600),
        text("true", 0, 0, fill=INK, font_weight=600, transform=f"translate(9 {top + side / 2:.0f}) rotate(-90)"),
    ]
    for row, (true, name) in enumerate(zip(shown, names, strict=True)):
        x, y = left + (row + 0.5) * cell, top + (row + 0.5) * cell
        turn = f"translate({x:.0f} {top - 10:.0f}) rotate({-45 if slanted else 0})"
        parts += [text(name, left - 8, y, "end"), text(name, 0, 0, "start" if slanted else "middle", transform=turn)]
        for column, predicted in enumerate(shown):
            count, x = counts[true, predicted], left + (column + 0.5) * cell
            share = count / max(scores.classes[true].pictures, 1)
            box = {"x": x - cell / 2 + 1, "y": y - cell / 2 + 1, "width": cell - 2, "height": cell - 2, "rx": 3}
            if not count:
                parts.append(tag("rect", **box, fill="#f5f7f9"))
                continue
            tip = tag("title", f"{name} taken for {names[column]}: {count:,} ({percent(share)})")
            parts.append(tag("rect", tip, **box, fill=BLUE if row == column else RED, opacity=0.1 + 0.9 * share**0.8))
            parts.append(text(str(count), x, y, fill="#fff" if share > 0.6 else INK, pointer_events="none"))
    overhang = max(text_width(name) * 0.72 - (place + 0.5) * cell for place, name in enumerate(reversed(names)))
    return drawing("Confusion matrix", parts, left + side + max(overhang * slanted, 0) + 8, top + side + 4)
