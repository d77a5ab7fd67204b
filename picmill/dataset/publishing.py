"""Accounting for every input, and making the result visible as a dataset version."""

import io
import statistics
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from picmill.core.errors import RunError, StoreChanged, UserError
from picmill.core.grouping import grouped
from picmill.core.hashing import fingerprint
from picmill.core.input import Input
from picmill.core.item import Item
from picmill.core.reasons import Reason
from picmill.dataset import sides
from picmill.dataset.build import Build, Listing, Outcomes, inputs_fingerprint
from picmill.dataset.curation import gather
from picmill.dataset.hints import group_hint
from picmill.dataset.listings import listings_ledger
from picmill.dataset.relating import Relations
from picmill.dataset.splitting import settle
from picmill.images.prepare import coarseness
from picmill.store.erasing import erase
from picmill.store.forget_list import ForgetList, extend_forget_list
from picmill.store.ledger import Row, encode_table
from picmill.store.records import DatasetRecord, State, timestamp
from picmill.targets.registry import TARGETS

NETWORK_FAULTS = {Reason.UNREACHABLE, Reason.TIMEOUT, Reason.HTTP_ERROR}
REMEDIES = {
    Reason.PRIVATE_ADDRESS: "List the host under `crawl.allow_hosts`.",
    Reason.NO_FACE: "Leave `faces` out of the recipe to use whole pictures.",
    Reason.CLASS_SCREENED: "Loosen the recipe's `classes` section.",
    Reason.TOO_SMALL: "Lower `pictures.min_size`.",
}


def publish(build: Build, listing: Listing, outcomes: Outcomes, relations: Relations) -> DatasetRecord:
    project, recipe, relating = build.project, build.recipe, build.relating
    pictures = project.ledger(build.pictures).rows()
    items = _items(build, listing, outcomes, pictures)
    ledger = sides.sides_ledger(recipe.split, items)
    recalled = sides.recall(project, ledger)
    settled = settle(items, relations, pictures, build.reviews, recalled, recipe.classes, recipe.split)
    kept = [item for item in items if item.kept]
    if not kept:
        raise _nothing_usable(items)
    settings = relating.signatures, recipe.model_dump(mode="json", include={"copies", "classes", "split"})
    members = sorted((item.id, item.label or "", item.group or "", item.split) for item in kept)
    references = _references(build, kept)
    record = DatasetRecord(
        version=fingerprint(settings, members),
        recipe=build.recipe_version,
        items=project.put(encode_table([item.to_row() for item in items]), ".parquet"),
        glyphs=references,
        pictures=build.pictures,
        ledgers=[build.pictures, relating.signatures, relating.matches, ledger, *map(listings_ledger, recipe.sources)],
        # A font can change on disk with no change to the recipe, and a failed download can be tried again.
        inputs=None
        if references or any(row and row["passing"] for row in outcomes.rows)
        else inputs_fingerprint(build, listing),
        facts=_facts(build, kept, pictures) | {"edits": settled.edits_are_classes},
        notes=[*listing.notes, *settled.notes, *_hints(build, kept)],
    )
    record.count(items)

    def add(state: State) -> None:
        if earlier := state.dataset(record.version):
            record.created = earlier.created
            state.datasets.remove(earlier)
        state.datasets.append(record)
        for model in state.models:
            if model.dataset == record.version:  # every picture that it learnt from is here, so a site opted in again
                model.forgotten = False

    _check_forgotten(build, pictures)
    sides.remember(project, ledger, recalled, items)
    project.update(add)
    _check_forgotten(build, {})  # a forget between the check and the write could not see this version
    return record


def _hints(build: Build, kept: list[Item]) -> list[str]:
    """For the sources whose pattern is free, and is matched against a file's name."""
    free = [source.describe() for source in build.recipe.sources if source.names_files and not source.pattern]
    by_origin = gather(kept, lambda item: item.origin)
    return [hint for origin in dict.fromkeys(free) for hint in group_hint(by_origin[origin])]


def _check_forgotten(build: Build, pictures: Mapping[str, Row]) -> None:
    """A picture forgotten during this build, or back in a new file, is erased before the build goes on."""
    store = build.project.store
    returned = [row["original"] for row in pictures.values() if row.get("pixels") in build.forgotten]
    if returned:
        extend_forget_list(store, returned)
    if ForgetList(store).version != build.forgotten.version:
        erase(build.project)
        raise StoreChanged("Pictures were forgotten while the dataset was being built. Run again.")


def _items(build: Build, listing: Listing, outcomes: Outcomes, pictures: Mapping[str, Row]) -> list[Item]:
    prepared = grouped((row["original"], row) for row in pictures.values())
    items = []
    origins = [source.describe() for source in build.recipe.sources]
    for (number, entry), outcome in zip(listing.inputs, outcomes.rows, strict=True):
        origin = origins[number]
        if entry.reason:
            items.append(_item(origin, entry, entry.reason, entry.detail))
        elif outcome and outcome["reason"]:
            items.append(_item(origin, entry, Reason(outcome["reason"]), outcome["detail"]))
        elif outcome and outcome["original"] in prepared:
            for row in prepared[outcome["original"]]:
                item = _item(origin, entry, row["reason"] and Reason(row["reason"]), row["detail"])
                item.id, item.original, item.fetched_at = row["id"], row["original"], timestamp(outcome["at"])
                if row["blob"]:
                    item.picture, item.face, item.flags = row["id"], row["face"], list(row["flags"])
                    item.width, item.height = size = row["width"], row["height"]
                    item.compression = coarseness(row["quality"])
                    item.reason = item.reason or build.recipe.sources[number].size_fault(*size)
                items.append(item)
        else:
            raise StoreChanged("The store changed while the dataset was being built. Run again.")
    return items


def _item(origin: str, entry: Input, reason: Reason | None, detail: str | None) -> Item:
    if reason is Reason.FORGOTTEN:
        return Item(reason=reason)
    copied = {name: getattr(entry, name) for name in ("label", "year", "group", "fold", "page", "licence", "author")}
    copied |= {"given_split": entry.split, "label_by": None if entry.label is None else "source"}
    return Item(source=entry.source, reason=reason, detail=detail, origin=origin, **copied)


def _facts(build: Build, kept: list[Item], pictures: Mapping[str, Row]) -> dict[str, Any]:
    trained = [item for item in kept if item.split == "train"]
    rows = [pictures[item.picture or ""] for item in trained or kept]
    labels = {item.label for item in trained if item.label is not None}
    return {
        "pictures": len(trained),
        "classes": len(labels),
        "side": int(statistics.median(row["side"] for row in rows)),
        "grey": all(row["grey"] for row in rows),
        "faces": build.recipe.faces is not None,
        "digits": all(len(label) == 1 for label in labels),
    }


def _references(build: Build, kept: list[Item]) -> str | None:
    labels, data = sorted({item.label for item in kept if item.label is not None}), io.BytesIO()
    if not labels or (found := TARGETS[build.recipe.model.task].references_for(build.recipe.model, labels)) is None:
        return None
    np.savez(data, classes=np.array(labels), glyphs=found)
    return build.project.put(data.getvalue(), ".npz")


def _nothing_usable(items: list[Item]) -> RunError | UserError:
    if not items:
        return UserError("The sources list no pictures. Check them with `picmill build --dry-run`.")
    dropped = Counter(item.reason for item in items if item.reason)
    commonest = dropped.most_common(1)[0][0]
    example = next(item for item in items if item.reason is commonest)
    causes = "; ".join(f"{count} {reason.value} ({reason.meaning})" for reason, count in dropped.most_common(4))
    message = f"None of the {len(items)} inputs is usable: {causes}."
    if example.detail:
        message += f" For example: {example.detail}."
    message += " " + REMEDIES.get(commonest, "Check the recipe's sources.")
    return RunError(message) if commonest in NETWORK_FAULTS else UserError(message)
