from collections import Counter
from urllib.parse import urljoin

import requests
from bs4 import BeautifulSoup

from picmill.core.reasons import Reason, Unusable
from picmill.demo.portal import demo_recipe, serve_portal
from picmill.images.prepare import Preparer
from picmill.recipe.pictures import Faces, Pictures
from tests.copies.shelf import Shelf, pairs


def links(url, selector):
    page = requests.get(url, timeout=10).text
    assert "generated" in page
    return [urljoin(url, link["href"]) for link in BeautifulSoup(page, "lxml").select(selector)]


def test_the_recipe_leads_to_every_picture_and_to_an_added_year():
    with serve_portal([2020], universities=2, contestants=2) as portal:
        [source] = demo_recipe(portal.url)["sources"]
        assert len(links(portal.url, source["links"])) == 2
        portal.add_year(2022)
        galleries = [source["gallery"].format(link=link) for link in links(portal.url, source["links"])]
        urls = [url for gallery in galleries for url in links(gallery, source["images"])]
        served = [requests.get(url, timeout=10).content for url in urls]
        assert len(portal.requests) == 2 + 4 + len(urls)
    with serve_portal([2022, 2020], universities=2, contestants=2) as again:
        assert sorted(served) == sorted(data for path, data in again.files.items() if path.endswith(".jpg"))


def test_faces_are_found_and_only_the_planted_copies_are_merged(tmp_path):
    with serve_portal([2023, 2024]) as portal:
        files = {path: data for path, data in portal.files.items() if path.endswith(".jpg")}
    preparer = Preparer(Pictures(), Faces(**demo_recipe(portal.url)["faces"]))
    crops, dropped = {}, Counter()
    for path, data in files.items():
        try:
            crops[path] = preparer.prepare(data)[0].data
        except Unusable as refusal:
            dropped[refusal.reason] += 1
    assert dropped.keys() == {Reason.MANY_FACES, Reason.NO_FACE, Reason.CORRUPT, Reason.NOT_IMAGE}
    assert len(crops) > 0.9 * len(files)
    shelf = Shelf(tmp_path)
    ids = shelf.add(list(crops.values()))
    names = shelf.clusters()
    planted = pairs([path.replace("/1/3.jpg", "/1/1.jpg") for path in crops])
    assert planted
    assert pairs([names.get(key, key) for key in ids]) == planted
