"""A repeated copy brings what is new, and undoes no newer decision in its target."""

import json

import pytest

import picmill
from picmill.store.opening import open_store
from picmill.store.project import Project
from picmill.store.records import DatasetRecord, Metrics, ModelRecord
from tests.product import command

LONG_AGO = "2020-01-01T00:00:00Z"


def add_model(state, version, since=LONG_AGO):
    metrics = Metrics(accuracy=0.9, interval=(0.8, 1), baseline=0.5, verdict="better", sentence="Good.")
    about = {"dataset": "d", "recipe": "r", "title": "", "why": "", "files": {}, "training": "t"}
    state.models.append(ModelRecord(version=version, metrics=metrics, judged=since, **about))
    state.promote(version)
    state.current_since = since


def review(project, **labels):
    decisions = project.reviews() | labels
    project.update(lambda state: setattr(state, "reviews", project.put_json(decisions)))


def copy(source, target):
    picmill.copy("p", target.store.url, store=source.store.url)
    return target.state()


@pytest.fixture
def pair(tmp_path):
    source, target = (Project(open_store(tmp_path / name), "p") for name in ("source", "target"))

    def fill(state):
        state.recipe = "r"
        about = {"recipe": "r", "items": "i", "pictures": "p", "ledgers": [], "inputs": None, "facts": {}, "notes": []}
        state.datasets.append(DatasetRecord(version="d", **about))
        add_model(state, "first")
        add_model(state, "second")

    source.update(fill)
    review(source, a="red")
    assert copy(source, target) == source.state()
    return source, target


def test_a_rollback_in_the_target_stands_and_is_reported(pair):
    source, target = pair
    picmill.promote("p", store=target.store.url, rollback=True)
    before = target.state()
    assert "keeps its own current model" in command("copy", "p", target.store.url, "--store", source.store.url).stderr
    assert target.state() == before and before.promoted == ["first"]


def test_a_rollback_stands_against_the_gate_on_the_same_data(pair):
    source, target = pair
    picmill.promote("p", store=target.store.url, rollback=True)
    source.update(lambda state: add_model(state, "third", "2999-01-01T00:00:00Z"))
    state = copy(source, target)
    assert state.model("third") and state.current().version == "first"


def test_newer_decisions_in_the_source_arrive(pair):
    source, target = pair
    picmill.promote("p", store=source.store.url, rollback=True)
    source.update(lambda state: setattr(state, "recipe", "edited"))
    review(source, a="blue")
    assert copy(source, target) == source.state()


def test_a_promotion_within_the_same_second_arrives(pair):
    source, target = pair
    source.update(lambda state: add_model(state, "third"))
    assert copy(source, target).current().version == "third"


def test_the_targets_other_decisions_stand_and_go_back_with_a_copy(pair):
    source, target = pair

    def decide(state):
        state.recipe, state.losses_accepted = "edited", 5
        state.withdraw(state.model("second"), "It leaked.")
        state.model("first").forgotten = True

    target.update(decide)
    review(target, a="blue")
    review(source, b="green")
    for project, state in ((target, copy(source, target)), (source, copy(target, source))):
        assert (state.recipe, state.losses_accepted, state.model("first").forgotten) == ("edited", 5, True)
        assert state.model("second").withdrawn == state.model("second").metrics.sentence == "It leaked."
        assert project.reviews() == {"a": "blue", "b": "green"}


def test_between_undated_recipes_the_target_keeps_its_own(pair):
    source, target = pair
    for project, recipe in ((source, "one"), (target, "other")):
        stored = project.state().model_dump(mode="json", exclude={"recipe_since"}) | {"recipe": recipe}
        project.store.put(project.pointer, json.dumps(stored).encode())
    assert copy(source, target).recipe == "other"
