"""The docs' examples run, or where they need a site or a data set, at least parse."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

from picmill.cli.main import app
from picmill.recipe.loading import parse_recipe
from picmill.recipe.reference import documents
from tests.product import command, photo, write_photos

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    lines = [line for block in blocks(page, "sh|bash|console") for line in block.replace("\\\n", " ").splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("picmill ")]


def python(page):
    code = "\n".join(blocks(page, "python"))
    return subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture
def home(tmp_path, monkeypatch):
    write_photos(tmp_path / "photos", 20)
    photo("red", 99).save(tmp_path / "new.jpg")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_reference_is_current():
    assert {file: (ROOT / "docs" / file).read_text() for file in documents()} == documents(), "run `make reference`"


@every_page
def test_commands_recipes_and_links_are_valid(page):
    for arguments in commands(page):
        found = typer.main.get_command(app)
        while hasattr(found, "commands"):
            found = found.commands[arguments.pop(0)]
        found.make_context("picmill", arguments)
    for block in blocks(page, "yaml"):
        data = yaml.safe_load(block)
        data = {"sources": data} if isinstance(data, list) else data
        parse_recipe({"name": "example", "sources": [{"kind": "folder", "path": "."}]} | data, page.name)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_runs(home):
    # `demo`, `up` and `serve` have tests of their own.
    told = [command(*line).stdout for line in commands(ROOT / "README.md") if line[0] not in ("demo", "up", "serve")]
    assert told[1].startswith("new.jpg: red")
    assert (home / "contest.yaml").exists()
    (home / "new.jpg").rename(home / "photo.jpg")
    assert "'red': " in python(ROOT / "docs/models.md")  # loads the export, with Keras alone


def test_the_python_page_and_the_tour_of_commands_run(home):
    assert "red {'blue': " in python(ROOT / "docs/python.md")
    assert "red ['blue', 'red']" in python(ROOT / "docs/predicting.md")
    for line in commands(ROOT / "docs/commands.md"):
        assert command(*line).stdout
    assert (home / "exported/sources.csv").exists() and (home / "backup/picmill.json").exists()
