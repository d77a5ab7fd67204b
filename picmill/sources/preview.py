"""What a build would find and how long it would crawl, without fetching a picture or storing anything."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from picmill.recipe.crawl import Crawl
from picmill.recipe.sources import Source
from picmill.sources.listing import Connect, Context, Listings, connector
from picmill.sources.registry import list_inputs
from picmill.web.urls import host_of

EXAMPLES = 3
CLASSES_SHOWN = 40


def preview(sources: Sequence[Source], crawl: Crawl) -> dict[str, Any]:
    """`seconds` is for a first crawl: the listing, then the pictures of the host that takes longest."""
    client, started = connector(sources, crawl), time.monotonic()
    urls: dict[str, str] = {}
    shown = [_one(source, client, urls) for source in sources]
    seconds = 0.0
    if urls:
        pictures = Counter(urls.values())
        seconds = (
            time.monotonic() - started + max(client().host(host).seconds_for(count) for host, count in pictures.items())
        )
    return {
        "sources": shown,
        "found": sum(each["found"] for each in shown),
        "urls": len(urls),
        "seconds": round(seconds, 1),
    }


def _one(source: Source, client: Connect, urls: dict[str, str]) -> dict[str, Any]:
    context = Context(client, Listings())
    classes: dict[str, Counter[str]] = {}
    splits: Counter[str] = Counter()
    dropped: Counter[str] = Counter()
    groups = set()
    examples: list[dict[str, Any]] = []
    for each in list_inputs(source, context):
        if each.reason:
            dropped[each.reason.value] += 1
            continue
        classes.setdefault(each.label or "", Counter())[str(each.year or "")] += 1
        splits.update([each.split] if each.split else [])
        groups.add(each.group)
        if not each.read:
            urls[each.key] = host_of(each.source)
        if len(examples) < EXAMPLES:
            examples.append({"source": each.source, "label": each.label, "year": each.year, "group": each.group})
    return {
        "source": source.describe(),
        "found": dropped.total() + sum(years.total() for years in classes.values()),
        "dropped": dict(dropped),
        "classes": {
            label: {"pictures": years.total(), "years": {year: years[year] for year in sorted(years) if year}}
            for label, years in sorted(classes.items())
        },
        "splits": dict(splits),
        "groups": len(groups - {None}),
        source.listings: {name: len(listing.inputs) for name, listing in context.listings.items()},
        "examples": examples,
        "notes": context.notes,
    }


def preview_lines(found: dict[str, Any]) -> list[str]:
    lines = []
    for source in found["sources"]:
        lines.append(f"{source['source']}: {source['found']:,} pictures, {source['groups']:,} groups")
        if contests := source.get("contests"):
            lines.append(f"  {len(contests):,} contest links, such as {', '.join(list(contests)[:EXAMPLES])}")
        for label, counts in list(source["classes"].items())[:CLASSES_SHOWN]:
            years = f" ({_counts(counts['years'])})" if counts["years"] else ""
            lines.append(f"  {label or '(no class)'}: {counts['pictures']:,}{years}")
        if len(source["classes"]) > CLASSES_SHOWN:
            lines.append(f"  and {len(source['classes']) - CLASSES_SHOWN:,} more classes, which --json lists")
        lines += [f"  {name}: {_counts(source[name])}" for name in ("splits", "dropped") if source[name]]
        for example in source["examples"]:
            about = ", ".join(f"{name} {example[name]}" for name in ("label", "year", "group") if example[name])
            lines.append(f"  example: {example['source']}" + (f" ({about})" if about else ""))
        lines += [f"  note: {note}" for note in source["notes"]]
    if found["urls"]:
        lines.append(f"A first crawl of these {found['urls']:,} URLs would take about {_duration(found['seconds'])}.")
    return lines


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
