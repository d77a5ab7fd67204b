"""What the operations return: plain dicts, equal to what `--json` prints. docs/commands.md explains the keys."""

from typing import Any, NotRequired, TypedDict, TypeVar, cast

from pydantic import BaseModel

T = TypeVar("T")


def part_of(record: BaseModel, kind: type[T], **options: Any) -> T:
    """Those of a stored record's fields that the type names."""
    return cast(T, record.model_dump(mode="json", include=set(kind.__annotations__), **options))


class _Dataset(TypedDict):
    version: str
    found: int
    kept: int
    dropped: dict[str, int]
    splits: dict[str, int]
    notes: list[str]


class Dataset(_Dataset):
    classes: dict[str, int]


class Work(TypedDict):
    fetched: int
    decoded: int
    embedded: int


class BuildResult(TypedDict):
    name: str
    dataset: Dataset
    work: Work


class Model(TypedDict):
    version: str
    trained: bool
    promoted: bool
    title: str
    reason: str | None
    current: str | None
    refit: NotRequired[str]


class Metrics(TypedDict):
    accuracy: float
    interval: list[float]
    baseline: float
    verdict: str
    sentence: str
    balanced_accuracy: NotRequired[float | None]
    caveats: dict[str, str]
    mse: NotRequired[float | None]
    unfamiliar: NotRequired[int | None]


class RunResult(BuildResult):
    model: Model
    metrics: Metrics
    report: str


class Evaluated(TypedDict):
    version: str
    title: str


class NewPictures(TypedDict):
    found: int
    scored: int
    dropped: dict[str, int]
    classes: dict[str, int]
    notes: list[str]


class EvaluateResult(TypedDict):
    name: str
    model: Evaluated
    pictures: NewPictures
    seen: int
    related: int
    metrics: Metrics
    report: str


class Ranked(TypedDict):
    title: str
    version: str
    accuracy: float
    interval: list[float]
    seconds: float
    megabytes: float
    pictures_per_second: float


class CompareResult(BuildResult):
    models: list[Ranked]
    report: str


class PastDataset(_Dataset):
    created: str
    recipe: str


class PastModel(TypedDict):
    version: str
    created: str
    dataset: str
    recipe: str
    title: str
    why: str
    refit_of: str | None
    metrics: Metrics | None
    passed: bool | None
    reason: str | None
    judged: str | None
    withdrawn: str | None
    forgotten: bool


class Status(TypedDict):
    name: str
    store: str
    current: str | None
    datasets: list[PastDataset]
    models: list[PastModel]
    damaged: list[str]


class ForgetResult(TypedDict):
    forgotten: bool
    pictures: list[dict[str, str | None]]
    models: list[str]
