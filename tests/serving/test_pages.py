"""The server's pages, in Chromium."""

import base64
import re

import pytest
from playwright.sync_api import expect

from tests.serving.running import MARKUP, jpeg, pretending

EXPECTED = re.compile("status of 4|Password field is not contained in a form")
PATIENT = {"timeout": 60_000}


@pytest.fixture
def visit(browser):
    """Fails the test on a request to another site, a breach of the page's policy, an error or a dialog."""
    context, faults = browser.new_context(viewport={"width": 360, "height": 700}), []

    def open_page(server, path="/"):
        page = context.new_page()
        page.on("console", lambda message: EXPECTED.search(message.text) or faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(f"{server.url}/") or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.goto(server.url + path)
        assert "default-src 'none'" in page.locator("meta[http-equiv]").get_attribute("content")
        return page

    yield open_page
    assert all(page.evaluate("document.documentElement.scrollWidth") <= 360 for page in context.pages)
    context.close()
    assert faults == []


def choose(page, name, data):
    page.set_input_files("#files", {"name": name, "mimeType": "image/jpeg", "buffer": data})


def test_the_page_asks_for_the_token_and_shows_names_as_text(guarded, visit):
    page = visit(guarded)
    choose(page, "a.jpg", jpeg())
    expect(page.locator(".answer")).to_contain_text("Enter the token first.", **PATIENT)
    page.get_by_label("Token").fill(guarded.token)
    expect(page.locator("h1")).to_have_text("photos", **PATIENT)
    choose(page, f"{MARKUP}.jpg", jpeg())
    expect(page.locator(".label")).to_have_text(MARKUP, **PATIENT)
    expect(page.locator(".source").first).to_have_text(f"{MARKUP}.jpg")
    assert (page.locator("img").count(), page.locator("canvas").count()) == (0, 1)
    choose(page, "notes.txt", b"words")
    expect(page.locator(".answer").first).to_contain_text("not a picture", **PATIENT)


def test_a_dropped_picture_can_be_none_of_these_and_have_a_glyph(visit):
    glyph = f"data:image/jpeg;base64,{base64.b64encode(jpeg()).decode()}"
    line = {"label": "a", "probabilities": {"a": 0.7, "b": 0.3}, "unfamiliar": True, "glyph": glyph}
    with pretending(lambda picture: line) as server:
        page = visit(server)
        make = (
            "bytes => { const d = new DataTransfer(); d.items.add(new File([new Uint8Array(bytes)], 'a')); return d }"
        )
        page.dispatch_event(".drop", "drop", {"dataTransfer": page.evaluate_handle(make, list(jpeg()))})
        expect(page.locator(".label")).to_have_text("none of these", **PATIENT)
        expect(page.locator(".glyph")).to_have_js_property("naturalWidth", 96, **PATIENT)
        expect(page.locator("#state")).to_contain_text("1 of 1", **PATIENT)


def test_the_api_page_shows_the_openapi_document(guarded, visit):
    page, described = visit(guarded, "/docs"), guarded.client.get(f"{guarded.url}/openapi.json").json()
    assert set(described["paths"]) == {"/predict", "/health"} and described["security"]
    assert page.locator(".badge").all_inner_texts() == ["POST /predict", "GET /health"]
    assert {"413", "probabilities", "unfamiliar"} <= set(page.locator("dt b").all_inner_texts())
