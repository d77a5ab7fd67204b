"""The link from a run's page to a model's full report."""

import json
import time
from pathlib import Path

import httpx
import pytest

import picmill
from picmill.report import links
from picmill.report.links import report_link
from picmill.store.project import open_project
from tests.product import as_json, free_port, recipe_for, write_photos
from tests.stack.test_up import up


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    recipe = recipe_for(write_photos(folder / "photos", 20), schedule="0 0 29 2 *")
    (folder / "demo.yaml").write_text(json.dumps(recipe))
    return folder, as_json("run", "demo.yaml", cwd=folder)["model"]["version"]


def test_away_from_the_stack_s3_presigns_a_page_and_a_folder_has_no_link(trained, s3):
    store, version = trained[0] / ".picmill", trained[1]
    assert report_link(open_project("photos", store), version) is None
    picmill.copy("photos", s3, store=store)
    reply = httpx.get(report_link(open_project("photos", s3), version))
    assert (reply.status_code, reply.headers["content-type"]) == (200, "text/html; charset=utf-8")
    assert version in reply.text and "X-Amz-Signature" in reply.url.params


class TestOnTheStack:
    @pytest.fixture(scope="class")
    @classmethod
    def stack(cls, trained):
        folder, version = trained
        with pytest.MonkeyPatch.context() as patch, up(folder, (free_port(), free_port())) as running:
            patch.chdir(folder)
            picmill.copy("photos", "s3://picmill", store=".picmill")
            running.link = lambda store="s3://picmill": report_link(open_project("photos", store), version)
            yield running

    @pytest.mark.parametrize("store", ["s3://picmill", ".picmill"])
    def test_it_opens_without_signing_in_and_says_which_model_is_in_use(self, stack, store):
        link = stack.link(store)
        reply = httpx.get(link)
        assert link.startswith(stack.ui) and stack.password.partition(":")[2] not in link + reply.text
        assert reply.status_code == 200 and "This model is in use" in reply.text
        assert (reply.headers["cache-control"], reply.headers["referrer-policy"]) == ("no-store", "no-referrer")

    def test_a_browser_shows_it_styled_and_apart_from_the_ui(self, stack, browser):
        page = browser.new_page()
        page.goto(stack.link())
        assert page.get_by_text("This model is in use").is_visible()
        assert page.evaluate("[window.origin, document.styleSheets.length]") == ["null", 1]

    def test_a_changed_or_expired_link_names_the_command(self, stack, monkeypatch):
        link = httpx.URL(stack.link())
        changes = {"signature": "é", "store": str(Path(".picmill").resolve()), "expires": int(time.time()) * 2}
        wrong = [link.copy_set_param(*change) for change in changes.items()]
        monkeypatch.setattr(links, "STACK_SECONDS", -1)
        for address in (*wrong, link.copy_with(query=None), stack.link()):
            reply = httpx.get(address)
            assert reply.status_code == 403 and "`picmill report" in reply.text

    def test_after_forget_it_shows_no_picture(self, stack):
        link = stack.link()
        picmill.forget("photos", ids=[next(picmill.items("photos"))["id"]])
        reply = httpx.get(link)
        assert (reply.status_code, reply.headers["content-type"]) == (410, "text/plain; charset=utf-8")
        assert "data:" not in reply.text and stack.link() is None
