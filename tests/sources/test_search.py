from collections import Counter

import pytest
from pydantic import ValidationError

from picmill.core.errors import RunError, UserError
from picmill.core.reasons import Reason
from picmill.sources.apis import licence_code
from picmill.sources.search import ENGINES
from tests.servers import Engines, in_turn, status
from tests.sources.source_helpers import Remembered, listed, parse

every_engine = pytest.mark.parametrize("engine", ENGINES)


def search(site, engine, classes=None, **settings):
    source = {"kind": "search", "engine": engine, "endpoint": site.url(), "ignore_robots": True}
    return source | {"classes": classes or {"dent": "dent"}} | settings


@every_engine
def test_pages_until_it_has_the_count_and_encodes_the_keyword_once(engine):
    keyword = "c++ & r#d 100% 자동차"
    with Engines({keyword: 150}) as site:
        inputs = listed(search(site, engine, {"사고": keyword}, count=120))
    assert [each.source.rpartition("/")[2] for each in inputs] == [f"{n}.jpg" for n in range(120)]
    assert set(site.keywords) == {keyword} and {each.label for each in inputs} == {"사고"}


@every_engine
@pytest.mark.parametrize(("repeat", "exist"), [(False, 27), (True, 17)])
def test_ends_and_reports_a_shortfall(engine, repeat, exist):
    notes = []
    with Engines({"dent": exist}, repeat_first_page=repeat) as site:
        assert len(listed(search(site, engine, count=30), notes=notes)) == exist
    assert f"{engine} found {exist} of the 30" in notes[0] and len(site.log) <= 4


@every_engine
@pytest.mark.parametrize(
    "reply",
    [None, {"antiFlag": 1, "message": "No spiders"}, {"error": {"info": "No"}}, {"data": 1, "query": 1}, status(403)],
)
def test_no_results_or_a_refusal_fails_and_names_the_engine(engine, reply):
    with Engines({}) as site:
        if reply:
            site.routes = dict.fromkeys(site.routes, reply)
        with pytest.raises(RunError, match=engine):
            listed(search(site, engine))


@every_engine
def test_robots_governs_result_pages_but_not_apis(engine):
    with Engines({"dent": 3}) as site:
        if ENGINES[engine] == "apis":
            assert len(listed(search(site, engine, ignore_robots=False))) == 3
        else:
            with pytest.raises(UserError, match=f"robots.txt of {engine}.*ignore_robots"):
                listed(search(site, engine, ignore_robots=False))
            assert site.keywords == []


def test_keywords_share_the_count_and_are_not_asked_for_again():
    memory = Remembered()
    with Engines({"a": 100, "b": 4}) as site:
        source = search(site, "openverse", {"dent": ["a", "b", "none"]}, count=30)
        first = listed(source, memory)
        assert sorted(Counter(each.source.split("/")[-2] for each in first).values()) == [4, 26]
        site.log.clear()
        assert listed(source, memory) == first and site.log == []
        site.routes["/v1/images/"] = status(500)
        notes = []
        assert listed(source, memory, notes, refresh=True) == first
    assert "earlier results were kept" in notes[0]


def test_a_failed_run_resumes_to_the_same_results():
    memory = Remembered()
    with Engines({"a": 20, "b": 2}) as site:
        answer = site.routes["/w/api.php"]
        site.routes["/w/api.php"] = in_turn(answer, status(500), answer)
        source = search(site, "wikimedia", {"dent": ["a", "b"]}, count=10)
        with pytest.raises(RunError):
            listed(source, memory)
        resumed = listed(source, memory)
        assert site.keywords == ["a", "b", "a"]  # the second time only to make up for b
        assert len(resumed) == 10 and resumed == listed(source, memory) == listed(source)


@pytest.mark.parametrize("engine", ["wikimedia", "openverse"])
def test_apis_keep_credit_and_filter_by_licence_and_size(engine):
    with Engines({"dent": 30}) as site:
        inputs = listed(search(site, engine, licences=["by"], min_size=150, max_size=200))
    kept = [each for each in inputs if not each.reason]
    assert [each.source.rpartition("/")[2] for each in kept] == ["6.jpg", "8.jpg", "10.jpg"]
    assert {(each.licence, each.author) for each in kept} == {("CC BY 2.0", "Author & Co")}
    assert {each.reason for each in inputs} == {None, Reason.LICENCE}


def test_date_and_size_filters():
    with Engines({"dent": 30}) as site:
        assert len(listed(search(site, "wikimedia", since="2003-01-01", until="2005-06-01"))) == 3
        listed(search(site, "google", since="2020-03-04", count=1))
        assert "cd_min:03/04/2020" in site.log[-1].query["tbs"]
        listed(search(site, "bing", recent="week", min_size=200, count=1))
        assert site.log[-1].query["qft"] == " filterui:age-lt10080 filterui:imagesize-custom_200_200"
        source = parse(search(site, "baidu", min_size=200, max_size=400))
        assert [source.size_fault(300, side) for side in (199, 200, 401)] == ["too_small", None, "too_large"]
        with pytest.raises(ValidationError, match="baidu has no `since`"):
            parse(search(site, "baidu", since="2020-01-01"))


def test_openverse_is_not_asked_past_its_limit():
    with Engines({"dent": 500}) as site:
        assert len(listed(search(site, "openverse", count=500))) == 240


def test_licence_names():
    names = ["cc-by-sa-3.0-de", "CC BY 4.0", "CC BY-NC-ND 2.0", "cc0", "Public domain", "GFDL"]
    assert list(map(licence_code, names)) == ["by-sa", "by", "by-nc-nd", "cc0", "pdm", None]


@pytest.mark.real_data
def test_the_saved_bing_page_yields_all_35(sample):
    with Engines({}) as site:
        site.routes["/images/async"] = (sample("markup") / "bing_results.html").read_bytes()
        inputs = listed(search(site, "bing"))
    assert len({each.key for each in inputs if not each.reason}) == 35
    assert any("&v=" in each.source for each in inputs)
