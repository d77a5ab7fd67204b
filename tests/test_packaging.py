import ast
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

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


def test_imports_point_one_way():
    layers = ["picmill.cli", "picmill.flows", "picmill.tasks"]
    for name, file in shipped().items():
        if file.suffix != ".py" or name in ("picmill/__init__.py", "picmill/__main__.py"):
            continue
        module = name.replace("/", ".")
        depth = next((n for n, layer in enumerate(layers) if module.startswith(layer)), None)
        barred = (*layers, "prefect") if depth is None else tuple(layers[:depth])
        if module.startswith("picmill.models"):
            barred += ("picmill.store", "boto3")
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported = getattr(node, "module", None) or node.names[0].name
                assert not imported.startswith(barred), f"{name} imports {imported}"
