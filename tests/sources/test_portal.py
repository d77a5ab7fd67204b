from collections import Counter
from dataclasses import replace

import pytest

from picmill.core.errors import RunError, UserError
from picmill.core.reasons import Reason
from picmill.recipe.crawl import Crawl
from picmill.sources.preview import preview, preview_lines
from tests.servers import PortalSite, Site, served, status
from tests.sources.source_helpers import Remembered, listed, parse


@pytest.fixture
def site():
    with PortalSite({"aoyama2013": 2, "aoyama2015": 2, "missaoyama2016": 1, "keio2015": 3}) as site:
        yield site


def keys(inputs):
    return sorted(each.key for each in inputs)


def galleries_read(site):
    return sorted(seen.path.split("/")[1] for seen in site.log if seen.path.endswith("/photo"))


def gallery(routes, **settings):
    with Site(routes) as site:
        inputs = listed({"kind": "portal", "url": site.url("/g"), "images": "img"} | settings)
    return [each.source.removeprefix(site.url()) for each in inputs]


def test_reads_contests_however_they_are_linked(site):
    with Site(address="127.0.0.2") as elsewhere:
        site.links += [elsewhere.url("/todai2015"), "/about", "/keio2015/#top", "javascript:void(0)"]
        notes = []
        inputs = listed(site.source(aliases={"missaoyama": "aoyama"}), notes=notes)
    years = {("aoyama", 2013): 4, ("aoyama", 2015): 4, ("aoyama", 2016): 2, ("keio", 2015): 6}
    assert Counter((each.label, each.year) for each in inputs) == years
    assert len({each.group for each in inputs}) == 8
    assert (inputs[0].group, inputs[0].page) == ("aoyama2013/1", site.url("/aoyama2013/photo"))
    assert "1 lead off the site and 1 do not match" in notes[0]
    assert keys(inputs) == keys(listed(site.source())) != keys(listed(site.source(cache_buster=None)))


@pytest.mark.parametrize("trouble", [status(500), status(404), "<p>Under maintenance</p>", None])
def test_a_gallery_in_trouble_does_not_shrink_the_listing(site, trouble):
    memory, notes = Remembered(), []
    before = listed(site.source(), memory)
    if trouble:
        site.routes["/keio2015/photo"] = trouble
    else:
        site.links.pop()
    for _ in range(2):
        assert keys(listed(site.source(), memory, notes)) == keys(before)
    assert sum("keio2015" in note and "6 pictures" in note for note in notes) == 2


def test_a_broken_gallery_is_noted_and_the_others_are_read(site):
    site.routes["/keio2015/photo"] = status(500)
    notes = []
    assert len(listed(site.source(), notes=notes)) == 10
    assert "keio2015/photo could not be read" in notes[-1]


def test_a_gallery_that_lists_fewer_pictures_is_noted(site):
    memory, notes = Remembered(), []
    listed(site.source(), memory)
    site.add("keio2015", 2)
    assert len(listed(site.source(), memory, notes)) == 14
    assert "now lists 4 pictures, not 6" in notes[-1]


def test_which_galleries_are_read_again(site):
    memory = Remembered()
    listed(site.source(), memory)
    site.add("keio2016", 1)
    site.log.clear()
    assert len(listed(site.source(), memory, quick=True)) == 18
    assert galleries_read(site) == ["aoyama2015", "keio2016", "missaoyama2016"]
    memory[site.url("/keio2015")] = replace(memory[site.url("/keio2015")], current=True)
    site.log.clear()
    assert len(listed(site.source(), memory)) == 18
    assert galleries_read(site) == ["aoyama2013", "aoyama2015", "keio2016", "missaoyama2016"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"links": "ul.rows a"}, "matches no link"),
        ({"links": "ul >>"}, "not a CSS selector"),
        ({"pattern": "(?P<label>z+)$"}, "do not match the pattern"),
        ({"gallery": "{link}/pics"}, "Check `gallery`"),
        ({"images": "li.pic a"}, "matches no picture"),
        ({"group": r"/(x\d+)/"}, "both sides"),
    ],
)
def test_a_setting_that_matches_nothing_is_named(site, change, said):
    with pytest.raises(UserError, match=said):
        listed(site.source(**change))


def test_an_unreachable_index_fails_the_run(site):
    memory = Remembered()
    listed(site.source(), memory)
    site.routes["/versions"] = status(503)
    with pytest.raises(RunError, match="Cannot read the portal.*HTTP 503"):
        listed(site.source(), memory)


def test_takes_the_largest_real_candidate():
    page = """<base href="/p/"><img src="wait.gif" data-src="1.jpg">
    <img src="data:image/gif;base64,R0lG" data-lazy-src="2.jpg" srcset="data:image/gif;base64,R0lG 1w">
    <img src="wait.gif" srcset="s.jpg 200w,w_900,h_600/3.jpg 900w, m.jpg 400w">
    <img src="wait.gif" srcset="wait.gif 1w" data-src="4.jpg"><img src="s.jpg" srcset="s.jpg, 5.jpg 2x">
    <picture><source data-srcset="6.webp 800w"><img src="s.jpg"></picture><img src=" 7.jpg "><img>"""
    names = ["1.jpg", "2.jpg", "w_900,h_600/3.jpg", "4.jpg", "5.jpg", "6.webp", "7.jpg"]
    assert gallery({"/g": page}) == [f"/p/{name}" for name in names]
    page = '<a href="#"><img src="wait.gif" data-src="/1.jpg"></a><a href="/2.jpg"><img src="s.jpg"></a>'
    assert gallery({"/g": page}, images="a") == ["/1.jpg", "/2.jpg"]


@pytest.mark.parametrize("item", ['<div><img src="/{}.jpg">', '<html><body><img src="/{}.jpg">\0</body></html>'])
def test_careless_markup_loses_no_picture(item):
    assert len(gallery({"/g": "".join(map(item.format, range(600)))})) == 600


def test_follows_pages_and_stops_when_they_go_on_with_nothing_new():
    def page(request):
        n = int(request.query.get("page", 1))
        return f'<img src="/{min(n, 3)}.jpg"><a rel="next" href="?page={n + 1}">more</a>'

    assert gallery({"/g": page}) == ["/1.jpg", "/2.jpg", "/3.jpg"]


def test_the_next_post_is_not_the_next_page():
    routes = {"/g": '<img src="/1.jpg"><link rel="next" href="/g2">', "/g2": '<img src="/2.jpg">'}
    assert gallery(routes) == ["/1.jpg"]
    assert gallery(routes, next="link") == ["/1.jpg", "/2.jpg"]


@pytest.mark.parametrize(
    ("codec", "header", "meta"),
    [("cp932", "", '<meta charset="Shift_JIS">'), ("euc_jp", "; charset=EUC-JP", ""), ("utf-16", "", "")],
)
def test_reads_the_declared_encoding(codec, header, meta):
    odd = "①髙" if codec == "cp932" else ""
    body = f'{meta}<p>{odd}</p><img src="/青山.jpg">'.encode(codec)
    assert gallery({"/g": served(body, {"Content-Type": f"text/html{header}"})}) == ["/青山.jpg"]


def test_a_page_can_opt_its_pictures_out():
    with Site({"/g": '<meta name="Robots" content="noimageai"><img src="/1.jpg">'}) as site:
        (each,) = listed({"kind": "portal", "url": site.url("/g"), "images": "img"})
    assert each.reason is Reason.OPTED_OUT


def test_a_preview_counts_and_fetches_no_picture(site):
    found = preview([parse(site.source())], Crawl(delay=(0.02, 0.04)))
    assert found["sources"][0]["classes"]["aoyama"] == {"pictures": 8, "years": {"2013": 4, "2015": 4}}
    assert found["urls"] == 16 and found["seconds"] >= 16 * 0.03
    assert "  keio: 6 (2015: 6)" in preview_lines(found)
    assert not any(seen.path.startswith("/img") for seen in site.log)


@pytest.mark.real_data
def test_real_contest_names(sample):
    names = (sample("markup") / "contest_slugs.txt").read_text().split()
    with PortalSite(dict.fromkeys(names, 1), photos=1) as site:
        assert sorted(f"{each.label}{each.year}" for each in listed(site.source())) == sorted(names)
