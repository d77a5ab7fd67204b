import pytest


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page from a file, and fails the test if it makes a request, logs anything or is wider than its window."""
    context, faults, path = browser.new_context(), [], tmp_path / "page.html"

    def open_page(html, width=1280):
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.title().endswith("picmill")
        return page

    yield open_page
    context.close()
    assert faults == []
