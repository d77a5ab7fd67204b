"""What picmill counts on in Prefect beyond its documented interface. The server's part has tests of its own."""

from prefect.client.schemas.objects import FlowRun

from picmill.stack.registering.deployments import _accepted
from picmill.stack.registering.plans import general_plans
from picmill.tasks.telling import _title_for


def test_a_flow_gives_the_schema_of_its_form():
    schema = general_plans()["build"].schema
    assert schema["required"] == ["project"]
    assert schema["properties"]["look"]["enum"] == ["everywhere", "newest", "refresh"]


def test_saved_defaults_are_checked_against_the_schema():
    saved = {"look": "nowhere", "train": False, "gone": 1}
    assert _accepted(saved, general_plans()["build"]) == {"train": False}


def test_the_names_that_prefect_draws_are_told_from_a_users():
    drawn = [FlowRun(flow_id="0" * 32).name for _ in range(200)]
    assert {_title_for(name, "run photos") for name in drawn} == {"run photos"}
    assert _title_for("nightly-check", "run photos") is None
