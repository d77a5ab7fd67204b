"""Three projects on one stack, worked from the UI. PICMILL_TEST_IDLE_TICKS=50 is the long run."""

import json
import os
import re

import httpx
import pytest

from tests.product import as_json, command, free_port, recipe_for, wait_until, write_photos
from tests.stack.test_up import up

NAMES = ["photos", "My Photos", "my-photos"]
IDLE_TICKS = int(os.environ.get("PICMILL_TEST_IDLE_TICKS", 3))


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("projects"), (free_port(), free_port())
    for number, name in enumerate(NAMES):
        photos = write_photos(folder / f"photos{number}", 15 + number)
        recipe = recipe_for(photos, name=name, schedule="0 0 29 2 *")
        (folder / ("demo.yaml", "one.yaml", "two.yaml")[number]).write_text(json.dumps(recipe))
    with up(folder, ports) as running:
        running.folder = folder
        for recipe in ("one.yaml", "two.yaml"):
            command("deploy", recipe, cwd=folder)
        yield running


@pytest.fixture(scope="module")
def page(stack, browser):
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(60_000)
    page.goto(stack.ui)
    page.locator("input[type=password]").fill(stack.password)
    page.get_by_role("button", name="Login").click()
    page.get_by_role("link", name="Deployments").first.wait_for()
    return page


def open_form(stack, page, deployment):
    page.goto(f"{stack.ui}/deployments/deployment/{stack.api.deployment(deployment)['id']}/run")
    page.get_by_label("project").first.wait_for()


def submit(stack, page):
    page.wait_for_timeout(1500)  # the form takes a field's value after a pause in typing
    with page.expect_response("**/create_flow_run") as reply:
        page.get_by_role("button", name="Submit").click()
    return ended(stack, reply.value.json())


def ended(stack, run):
    def read():
        found = stack.api.client.get(f"/flow_runs/{run['id']}").json()
        return found["state_type"] in ("COMPLETED", "FAILED", "CRASHED") and found

    return wait_until(read, 200)


def log_of(stack, run):
    return "\n".join(
        line["message"] for line in stack.api.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
    )


def status(stack, name="photos"):
    return as_json("status", name, cwd=stack.folder)


def test_a_projects_form_needs_nothing_and_its_run_explains_itself(stack, page):
    open_form(stack, page, "run-photos")
    run = submit(stack, page)
    assert re.fullmatch(r"run photos \(.*\): 30 pictures, [\d.]+% right( but inconclusive)?, promoted", run["name"])
    log, current = log_of(stack, run), status(stack)["current"]
    assert "found 30 and kept 30" in log and "Promoted: it is the first" in log and f"Model {current} is in use" in log

    page.goto(f"{stack.ui}/runs/flow-run/{run['id']}")
    page.get_by_text("Artifacts", exact=True).last.click()
    page.get_by_text("picmill-photos-report").first.click()
    link = page.get_by_role("link", name="Open the full report").get_attribute("href")
    reader = page.context.browser.new_page()
    reader.goto(link)
    assert "This model is in use" in reader.inner_text("#standing") and reader.locator("#samples img").count()
    stack.link = link


def test_choices_hold_for_one_run_and_a_name_is_kept(stack, page):
    before = status(stack)
    open_form(stack, page, "run-photos")
    page.get_by_label("Run Name").fill("my-try")
    page.get_by_label("recipe").first.fill(before["datasets"][0]["recipe"][:8] + " ")
    page.get_by_role("button", name="Select preset").click()
    page.get_by_role("option", name="balanced").last.click()
    run = submit(stack, page)
    assert (run["state_type"], run["name"]) == ("COMPLETED", "my-try")
    after = status(stack)
    assert after["models"][-1]["title"] == "frozen dinov2-small" and after["current"] == after["models"][-1]["version"]

    assert ended(stack, stack.api.start("watch-photos"))["name"] == "watch photos: nothing new"
    write_photos(stack.folder / "photos0", 2, start=100)
    assert ended(stack, stack.api.start("watch-photos"))["name"] == "watch photos: 34 pictures (+4), training asked for"
    assert "promoted" in stack.api.finished("train", 1)[0]["name"]
    assert status(stack)["models"][-1]["title"] == "frozen mobilenetv3"


def test_promotion_and_rollback_and_their_errors_speak_of_the_form(stack, page):
    before = status(stack)
    first = before["models"][0]["version"]
    failed = ended(stack, stack.api.start("promote-photos"))
    assert "the field `model` or the field `rollback`" in failed["state"]["message"]
    assert failed["name"] == "promote photos: failed"
    open_form(stack, page, "promote-photos")
    page.get_by_label("model").first.fill(first[:8])
    assert submit(stack, page)["name"].endswith(f": model {first} is in use")
    ended(stack, stack.api.start("promote", project="photos\n", rollback=True))
    assert status(stack)["current"] == before["current"]
    assert "This model is not in use" in httpx.get(stack.link).text


def test_projects_stay_apart_and_idle_ticks_add_nothing(stack):
    for run in [stack.api.start(f"run-{name}") for name in NAMES[1:]]:
        assert "promoted" in ended(stack, run)["name"]

    def holdings():
        objects = (stack.folder / ".picmill-stack/minio/picmill").rglob("xl.meta")
        artifacts = stack.api.post("/artifacts/filter")
        return sorted(objects), sorted(each["id"] for each in artifacts), [status(stack, name) for name in NAMES]

    before = holdings()
    assert [each["datasets"][-1]["kept"] for each in before[2]] == [34, 32, 34]
    reports = {(a["key"], a["description"].partition(":")[0]) for a in stack.api.post("/artifacts/filter") if a["key"]}
    assert len({key for key, _ in reports}) == len(reports) and {name for _, name in reports} == set(NAMES)
    for start in range(0, IDLE_TICKS, len(NAMES)):
        runs = {name: stack.api.start(f"watch-{name}") for name in NAMES[: IDLE_TICKS - start]}
        assert all(ended(stack, run)["name"] == f"watch {name}: nothing new" for name, run in runs.items())
    assert holdings() == before


def test_the_link_shows_nothing_after_forget(stack):
    line = json.loads(command("items", "photos", cwd=stack.folder).stdout.splitlines()[0])
    command("forget", "photos", "--id", line["id"], "--yes", cwd=stack.folder)
    assert httpx.get(stack.link).status_code in (404, 410)
