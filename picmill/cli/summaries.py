"""Results, in words."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from picmill.core.reasons import Reason
from picmill.core.wording import NONE_OF_THESE, counted

if TYPE_CHECKING:
    from picmill.api.results import BuildResult, CompareResult, EvaluateResult, Metrics, RunResult, Status
    from picmill.inference.model import Answer
    from picmill.stack.launcher import Stack

MOST_CLASSES = 60


def _wrapped(text: str) -> str:
    """Lines after the first are to be copied, and stay whole."""
    prose, *lines = text.split("\n")
    return "\n    ".join([textwrap.fill(prose, 100, initial_indent="  ", subsequent_indent="  "), *lines])


def _classes(counts: dict[str, int]) -> list[str]:
    ranked = [f"{name} {count:,}" for name, count in sorted(counts.items(), key=lambda pair: -pair[1])]
    if len(ranked) > MOST_CLASSES:
        half = MOST_CLASSES // 2
        ranked[half:-half] = [f"{len(ranked) - 2 * half:,} more (see --json)"]
    return [_wrapped(f"{counted(len(counts), 'class', 'classes')}: {', '.join(ranked)}.")] if counts else []


def _table(rows: Sequence[Sequence[object]]) -> list[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(f"{c!s:{width}}" for c, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def _dropped(counts: dict[str, int]) -> list[str]:
    return _table([("Dropped", f"{n:,}", why, Reason(why).meaning) for why, n in counts.items()])


def _mse(metrics: Metrics) -> list[str]:
    return [f"  Mean squared error against the right glyph: {metrics['mse']:.5f}."] if "mse" in metrics else []


def _score(accuracy: float, interval: Sequence[float]) -> str:
    return f"{accuracy:.1%} ({interval[0]:.1%} to {interval[1]:.1%})"


def _verdict(metrics: Metrics) -> list[str]:
    """The finding, then each caveat by itself."""
    caveats = list(metrics["caveats"].values())
    return [metrics["sentence"].removesuffix(" ".join(caveats)).strip(), *caveats]


def _closing(result: BuildResult, store: str | None, middle: list[str], steps: list[str]) -> list[str]:
    where = f" --store {shlex.quote(store)}" if store else ""
    dataset, splits, work = result["dataset"], result["dataset"]["splits"], result["work"]
    return [
        f"Dataset {dataset['version']} of {result['name']}",
        f"  Found {dataset['found']:,} and kept {dataset['kept']:,}: "
        f"{splits['train']:,} for training, {splits['val']:,} for validation, {splits['test']:,} for testing.",
        *_classes(dataset["classes"]),
        *_dropped(dataset["dropped"]),
        *map(_wrapped, dataset["notes"]),
        f"  This run fetched {work['fetched']:,}, decoded {work['decoded']:,} and embedded {work['embedded']:,}.",
        *middle,
        "\nNext:",
        *(f"  picmill {step.format(shlex.quote(result['name']))}{where}" for step in steps),
    ]


def built(result: BuildResult, store: str | None) -> list[str]:
    return _closing(result, store, [], ["items {}", "review {}", "export dataset {} FOLDER"])


def ran(result: RunResult, store: str | None) -> list[str]:
    model, steps = result["model"], ["predict {} PICTURE", "review {}", "status {}"]
    lines = ["", f"Model {model['version']}: {model['title']}{'' if model['trained'] else ', trained earlier'}"]
    lines += map(_wrapped, filter(None, [*_verdict(result["metrics"]), model["reason"]]))
    lines += _mse(result["metrics"])
    if "refit" in model:
        lines.append(f"  Model {model['refit']} repeats it on all the data, and carries this score.")
    if not model["promoted"]:
        lines.append(f"  It is kept, but `predict` uses model {model['current']}.")
        steps.append(f"promote {{}} {model['version']}")
    return _closing(result, store, [*lines, "", f"Report: {result['report']}"], steps)


def evaluated(result: EvaluateResult) -> list[str]:
    pictures, model, metrics = result["pictures"], result["model"], result["metrics"]
    lines = [
        "New pictures",
        f"  Found {pictures['found']:,} and scored {pictures['scored']:,}.",
        *_classes(pictures["classes"]),
        *_dropped(pictures["dropped"]),
        *map(_wrapped, pictures["notes"]),
        "",
        f"Model {model['version']} of {result['name']}: {model['title']}",
        *map(_wrapped, _verdict(metrics)),
        *_mse(metrics),
    ]
    if unfamiliar := metrics.get("unfamiliar"):
        lines.append(f"  It says “{NONE_OF_THESE}” for {unfamiliar:,} of them. The score counts their nearest class.")
    return [*lines, "", f"Report: {result['report']}"]


def compared(result: CompareResult, store: str | None) -> list[str]:
    rows = [("Model", "Validation accuracy", "Training", "Size", "Predicts", "Version")]
    for entry in result["models"]:
        costs = f"{entry['seconds']:,.0f} s", f"{entry['megabytes']:,.1f} MB", f"{entry['pictures_per_second']:,.0f}/s"
        rows.append((entry["title"], _score(entry["accuracy"], entry["interval"]), *costs, entry["version"]))
    lines = ["", *_table(rows), "", f"Report: {result['report']}"]
    return _closing(result, store, lines, [f"promote {{}} {result['models'][0]['version']}"])


def listening(started: dict[str, str | None]) -> list[str]:
    url, model = started["url"], f"model {started['version']} of {started['model']}"
    return [
        f"Serving {model} at {url}" if started["version"] else f"Serving at {url}, as soon as there is a model.",
        f"Drop a picture on that page, or POST it to {url}/predict. {url}/docs describes the API. Ctrl-C stops it.",
    ]


def serving(stack: Stack, deployments: list[str]) -> list[str]:
    return [
        f"Prefect UI   {stack.ui}",
        f"Store        {stack.store}" + (f", in MinIO at {stack.s3}" if stack.s3 else ""),
        f'Passwords    {stack.passwords} (sign in with the whole value of "prefect")',
        *([f"Model        {stack.serving}"] if stack.serving else []),
        f"Deployments  {', '.join(deployments)}",
        "",
        "picmill commands run in this folder now use the stack. Ctrl-C stops it; its data stays usable.",
        *(f"To bring {name} along: {command}" for name, command in stack.left_behind()),
    ]


def _balanced(metrics: Metrics) -> str:
    share = metrics.get("balanced_accuracy")
    return "" if share is None else f"; {share:.1%} with classes weighed alike"


def history(status: Status) -> list[str]:
    lines = [f"{status['name']} in {status['store']}", "", "Datasets"]
    rows = [
        (d["version"], d["created"], d["recipe"][:8], f"{d['found']:,}", f"{d['kept']:,}", *d["splits"].values())
        for d in status["datasets"]
    ]
    lines += _table([("Version", "Built", "Recipe", "Found", "Kept", "Train", "Val", "Test"), *rows])
    lines += ["", "Models" if status["models"] else "No model yet."]
    for model in status["models"]:
        metrics = model["metrics"]
        marks = {"CURRENT": model["version"] == status["current"], "trained on forgotten pictures": model["forgotten"]}
        lines += [
            "  ".join(["", model["version"], model["title"], *(f"[{mark}]" for mark, on in marks.items() if on)]),
            f"    trained {model['created']} on dataset {model['dataset']} with recipe {model['recipe'][:8]}",
            f"    {_score(metrics['accuracy'], metrics['interval'])}, baseline {metrics['baseline']:.1%}: "
            f"{metrics['verdict']}{_balanced(metrics)}"
            if metrics
            else f"    {model['withdrawn'] or 'not scored on the test split'}",
        ]
        if model["reason"]:
            lines.append(textwrap.indent(_wrapped(model["reason"]), "  "))
    if status["damaged"]:
        lines += ["", f"{len(status['damaged'])} objects are damaged. The next run rebuilds what it can."]
    return lines


def answer(line: Answer) -> str:
    if "error" in line:
        return f"{line['source']}: {line['error']}"
    chances = sorted(line["probabilities"].items(), key=lambda pair: -pair[1])
    listed = ", ".join(f"{label} {chance:.1%}" for label, chance in chances[:10])
    return f"{line['source']}: " + (f"{NONE_OF_THESE} (nearest: {line['label']})" if line["unfamiliar"] else listed)
