"""A run's outcome in sentences, for its log. They name no picture, URL or group, so `forget` need not touch them."""

from picmill.core.wording import counted, listed, percent
from picmill.store.records import DatasetRecord, ModelRecord, State

_MOST_CLASSES = 30


def of_dataset(record: DatasetRecord, before: DatasetRecord | None, fetched: int) -> list[str]:
    train, val, test = record.splits.values()
    classes = listed([f"{name} {count:,}" for name, count in record.classes.items()], _MOST_CLASSES)
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in record.dropped.items())
    if before and before.version == record.version:
        news = "The dataset is as it was."
    else:
        news = f"The last version kept {before.kept:,}." if before else "This is the first version."
    return [
        f"Dataset {record.version}, from recipe {record.recipe[:8]}: found {record.found:,} and kept {record.kept:,}, "
        f"with {train:,} for training, {val:,} for validation and {test:,} for testing.",
        *([f"Classes: {classes}."] if classes else []),
        *([f"Dropped: {dropped}."] if dropped else []),
        f"This run fetched {counted(fetched, 'picture')}. {news}",
        *record.notes,
    ]


def of_model(state: State, model: ModelRecord) -> list[str]:
    score = model.metrics.sentence if model.metrics else "It has not been scored."
    return [f"Model {model.version} ({model.title}). {score}", *filter(None, [model.reason]), in_use(state)]


def score_of(model: ModelRecord) -> list[str]:
    """In a few words, if it has one."""
    if model.metrics is None or model.withdrawn:
        return []
    doubt = "" if model.metrics.verdict == "above_baseline" else " but inconclusive"
    return [f"{percent(model.metrics.accuracy)} right{doubt}"]


def in_use(state: State) -> str:
    current = state.current()
    if current is None:
        return "No model is in use."
    chosen = ", by your choice" if state.chosen_on else ""
    return f"Model {current.version} is in use{chosen}."
