import pkgutil
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import picmill

ROOT = Path(__file__).parents[1]


def shipped():
    """Each file of the package, by its installed name."""
    folders = {"picmill": "picmill", "flows": "picmill/flows", "tasks": "picmill/tasks"}
    return {
        f"{installed}/{file.relative_to(ROOT / folder).as_posix()}": file
        for folder, installed in folders.items()
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }


def test_the_wheel_holds_every_module_recipe_and_template(tmp_path):
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=unwanted)
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, source], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("picmill/")} == set(shipped())
        assert wheel.read("picmill/stack/prefect.yaml") == (ROOT / "prefect.yaml").read_bytes()


def test_no_module_takes_the_name_of_a_function():
    """Importing `picmill.review` as a package would replace the function of that name."""
    assert {module.name for module in pkgutil.iter_modules(picmill.__path__)}.isdisjoint(picmill.__all__)
