import pytest

import picmill
from picmill.api.runs import templates
from picmill.core.errors import UserError
from picmill.recipe.loading import load_recipe

CLEAN = "name: photos\nsources:\n  - {kind: folder, path: photos}\n"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "r.yaml").write_bytes(text.encode(encoding))
    return load_recipe(tmp_path / "r.yaml")


def test_paths_start_at_the_recipe(tmp_path):
    assert load(tmp_path, CLEAN).sources[0].path == str(tmp_path / "photos")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows_reads_the_same(tmp_path, encoding):
    assert load(tmp_path, "\r\n" + CLEAN.replace("\n", "\r\n"), encoding) == load(tmp_path, CLEAN)


def test_classes_keep_their_spelling(tmp_path):
    recipe = load(tmp_path, CLEAN + "classes: {include: [yes, no, 007, 12, 1_0]}")
    assert recipe.classes.include == ["yes", "no", "007", "12", "1_0"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "modle: {}", "unknown key `modle`. Did you mean `model`"),
        (CLEAN + "classes: {min_year: 3}", "`classes.min_year`. Did you mean `min_years`"),
        (CLEAN.replace("path", "pth"), r"`sources\[0\].pth`. Did you mean `path`\?$"),
        (CLEAN.replace("folder", "Folder"), r"`sources\[0\].kind` cannot be `Folder`. Did you mean `folder`"),
        (CLEAN + "model: {preset: ballanced}", "Did you mean `balanced`"),
        (CLEAN + "split: {val: 0.5, test: 0.5}", "`split`: val and test leave nothing"),
        (CLEAN + "schedule: nightly", "`schedule`: not a cron line"),
        (CLEAN + "name: again", "line 4.*'name' is given twice"),
        (CLEAN + "faces:\n", "`faces` is empty"),
        ("name: photos", "`sources` is required"),
        ("name: [", "not valid YAML"),
        ("", "is not a recipe"),
        ("a: &a [*a]", "expands to over"),
        ("a: " + "[" * 5000, "not valid YAML"),
    ],
    ids=range(14),
)
def test_a_mistake_names_the_file_the_key_and_the_likely_key(tmp_path, text, message):
    with pytest.raises(UserError, match=f"r.yaml.*{message}"):
        load(tmp_path, text)


@pytest.mark.parametrize("template", templates())
def test_every_template_loads_and_is_never_overwritten(tmp_path, template):
    assert load_recipe(picmill.init(template, tmp_path)).sources
    with pytest.raises(UserError, match="exists already"):
        picmill.init(template, tmp_path)
