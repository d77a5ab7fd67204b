"""The commands. Each imports its operation when it runs, so that `--help` and the reading commands start at once."""

import gc as garbage
import json
import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import picmill
from picmill.api.reporting import plain, reporting, tell
from picmill.cli import summaries
from picmill.core import host
from picmill.core.errors import PicmillError, RunError, UserError

app = typer.Typer(
    help="From pictures on the web or a disk to a Keras model and a score that can be trusted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
export = typer.Typer(help="Write a dataset or a model to files.", no_args_is_help=True)

Preset = Literal["fast", "balanced", "best"]
Target = Annotated[str, Argument(metavar="RECIPE|FOLDER", help="A YAML recipe, or a folder of class folders.")]
Name = Annotated[str, Argument(help="The project's name.")]
Model = Annotated[str, Argument(metavar="NAME|FILE", help="A project's name, or an exported .keras or .onnx file.")]
Store = Annotated[str | None, Option(help="A folder or s3://bucket/prefix. Default: PICMILL_STORE, else ./.picmill.")]
Json = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]
Version = Annotated[str | None, Option(help="An older version, or its first characters.")]
Rename = Annotated[str | None, Option(help="The project's name, in place of the recipe's or the folder's.")]
SplitOnce = Annotated[str | None, Option(help="random, year or source, in place of the recipe's, for this run.")]
AcceptLoss = Annotated[bool, Option("--accept-loss", help="Go on without the pictures that are failing.")]
Refresh = Annotated[bool, Option("--refresh", help="Ask for every listing and picture again.")]


def _show(as_json: bool, value: Any, *lines: object) -> None:
    print(json.dumps(value) if as_json else plain("\n".join(map(str, lines))))


@app.command()
def demo(store: Store = None, as_json: Json = False) -> None:
    """Run the whole pipeline on a generated contest portal."""
    result = picmill.run_demo(store=store)
    _show(as_json, result, "The demo's pictures are generated.", "", *summaries.ran(result, store))


@app.command()
def init(
    template: Annotated[str, Argument(help="contest, handwriting, ages, car-damage, expressions or folder.")],
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Write a commented recipe to ./TEMPLATE.yaml."""
    path = picmill.init(template)
    _show(as_json, {"recipe": str(path)}, f"Wrote {path}. Read it, then: picmill run {path}")


@app.command()
def run(
    target: Target,
    store: Store = None,
    name: Rename = None,
    preset: Annotated[Preset | None, Option(help="In place of the recipe's, for this run.")] = None,
    refresh: Refresh = False,
    split: SplitOnce = None,
    accept_loss: AcceptLoss = False,
    as_json: Json = False,
) -> None:
    """Build the dataset, train, evaluate, report and promote."""
    result = picmill.run(
        target, store=store, name=name, preset=preset, refresh=refresh, accept_loss=accept_loss, split=split
    )
    _show(as_json, result, *summaries.ran(result, store))


@app.command()
def build(
    target: Target,
    store: Store = None,
    name: Rename = None,
    refresh: Refresh = False,
    split: SplitOnce = None,
    accept_loss: AcceptLoss = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what is listed, and the time to crawl it.")] = False,
    as_json: Json = False,
) -> None:
    """Build the dataset alone."""
    if dry_run:
        from picmill.sources.preview import preview_lines

        found = picmill.dry_run(target)
        _show(as_json, found, *preview_lines(found))
    else:
        result = picmill.build(target, store=store, name=name, refresh=refresh, accept_loss=accept_loss, split=split)
        _show(as_json, result, *summaries.built(result, store))


@app.command()
def compare(target: Target, store: Store = None, name: Rename = None, as_json: Json = False) -> None:
    """Train several models on one dataset version and rank them."""
    result = picmill.compare(target, store=store, name=name)
    _show(as_json, result, *summaries.compared(result, store))


@app.command()
def evaluate(name: Model, target: Target, store: Store = None, version: Version = None, as_json: Json = False) -> None:
    """Score a model on new labelled pictures. Nothing is added to the project."""
    for ending in (signal.SIGTERM, signal.SIGHUP):  # so that the temporary store is removed
        signal.signal(ending, signal.default_int_handler)
    result = picmill.evaluate(name, target, store=store, version=version)
    _show(as_json, result, *summaries.evaluated(result))


@app.command()
def predict(
    name: Model,
    paths: Annotated[list[str], Argument(help="Files, folders or URLs.")],
    store: Store = None,
    version: Version = None,
    output: Annotated[Path, Option(help="Where a glyph model writes its drawings.")] = Path("glyphs"),
    csv: Annotated[Path | None, Option(metavar="FILE", help="Also write the answers as a table.")] = None,
    sort: Annotated[Path | None, Option(metavar="DIR", help="Copy each picture into a folder for its class.")] = None,
    explain: Annotated[Path | None, Option(metavar="DIR", help="Write a picture of each answer's reasons.")] = None,
    as_json: Json = False,
) -> None:
    """Give each class's probability for new pictures."""
    answered = False
    files: dict[str, Any] = {"output": output, "csv": csv, "sort": sort, "explain": explain}
    for line in picmill.predict(name, paths, store=store, version=version, **files):
        print(json.dumps(line) if as_json else plain(summaries.answer(line)))
        answered |= "label" in line
    if not answered:
        raise RunError("None of the pictures could be used. Each one's line says why.")
    for what, place in {"table is": csv, "copies are in": sort, "explanations are in": explain}.items():
        if place:
            tell(f"The {what} {place}")


@app.command()
def items(name: Name, store: Store = None, version: Version = None, as_json: Json = False) -> None:
    """Print a JSON line for each input of a dataset version."""
    for line in picmill.items(name, store=store, version=version):
        print(json.dumps(line))


@app.command()
def status(name: Name, store: Store = None, version: Version = None, as_json: Json = False) -> None:
    """Show the history of datasets and models."""
    found = picmill.status(name, store=store, version=version)
    _show(as_json, found, *summaries.history(found))


@app.command()
def report(name: Name, store: Store = None, version: Version = None, as_json: Json = False) -> None:
    """Print the path of a model's report."""
    path = picmill.find_report(name, store=store, version=version)
    _show(as_json, {"report": str(path)}, path)


@app.command()
def promote(
    name: Name,
    model: Annotated[str | None, Argument(metavar="[VERSION]", help="The model to use from now on.")] = None,
    store: Store = None,
    version: Annotated[str | None, Option(help="The same as VERSION.")] = None,
    rollback: Annotated[bool, Option("--rollback", help="Go back to the model that was current before.")] = False,
    as_json: Json = False,
) -> None:
    """Choose the current model yourself, or roll back."""
    current = picmill.promote(name, model or version, store=store, rollback=rollback)
    _show(as_json, {"current": current}, f"{name} now predicts with model {current}.")


@app.command()
def review(
    name: Name,
    store: Store = None,
    version: Version = None,
    apply: Annotated[Path | None, Option(help="Store the decisions that the page saved.")] = None,
    as_json: Json = False,
) -> None:
    """Write a page of suspect labels and copies, or apply its decisions."""
    if apply:
        count = picmill.apply_review(name, apply, store=store)
        _show(as_json, {"decisions": count}, f"Stored {count:,} decisions. The next `run` or `build` follows them.")
    else:
        path = picmill.review(name, store=store, version=version)
        _show(as_json, {"review": str(path)}, path)


@app.command()
def forget(
    name: Name,
    url: Annotated[list[str] | None, Option(help="A picture's URL or path, as `items` shows it.")] = None,
    ids: Annotated[list[str] | None, Option("--id", help="A picture's id, or its first 8 characters.")] = None,
    group: Annotated[list[str] | None, Option(help="A group: all of one person's pictures.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Remove pictures and their copies for good, and bar them from later crawls."""

    def confirm(pictures: list[dict[str, str | None]]) -> bool:
        tell(f"These {len(pictures):,} pictures will go, with their crops, features and thumbnails:")
        for picture in pictures:
            tell(f"  {picture['project']}  {(picture['id'] or '-')[:12]}  {picture['source']}")
        try:
            return yes or typer.confirm("This cannot be undone. Forget them?", err=True)
        except typer.Abort:
            return False

    result = picmill.forget(name, urls=url or (), ids=ids or (), groups=group or (), store=store, confirm=confirm)
    if not result["forgotten"]:
        raise UserError("Nothing was forgotten. Answer y, or pass --yes.")
    marked = [f"Model {model} learnt from them; the next run replaces it." for model in result["models"]]
    _show(as_json, result, f"Forgot {len(result['pictures']):,} pictures.", *marked)


@app.command()
def verify(name: Name, store: Store = None, as_json: Json = False) -> None:
    """Check every stored object against its hash."""
    found = picmill.verify(name, store=store)
    damaged = [f"{key}: {fault}" for key, fault in found["damaged"].items()]
    _show(as_json, found, *damaged, f"Checked {found['objects']:,} objects, {found['size'] / 1e6:,.1f} MB.")
    if damaged:
        raise RunError(f"Damaged objects: {len(damaged):,}. The next `run` or `build` rebuilds what can be derived.")


@app.command()
def gc(
    name: Name,
    keep: Annotated[int | None, Option(help="Keep only so many of the newest versions, and the current model.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Remove derived data that no kept version needs. Originals stay."""
    done = picmill.gc(name, store=store, keep=keep)
    removed = f"Removed {done['objects']:,} objects, {done['size'] / 1e6:,.1f} MB."
    _show(as_json, done, "A run is in progress, so nothing was removed. Try again later." if done["busy"] else removed)


@app.command()
def copy(
    name: Name,
    to: Annotated[str, Argument(help="The store to copy it to.")],
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Copy a project to another store."""
    count = picmill.copy(name, to, store=store)
    _show(as_json, {"objects": count}, f"Copied {count:,} objects. Use the copy with --store {to}")


@app.command()
def serve(
    name: Model,
    store: Store = None,
    version: Annotated[str | None, Option(help="Serve this version, whichever is promoted.")] = None,
    host: Annotated[str, Option(help="Any address but loopback needs a token in PICMILL_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    wait: Annotated[bool, Option("--wait", help="Start with no model, and answer 503 until there is one.")] = False,
    as_json: Json = False,
) -> None:
    """Answer for pictures over HTTP until Ctrl-C, with a page to drop them on."""

    def ready(started: dict[str, str | None]) -> None:
        _show(as_json, started, *summaries.listening(started))
        sys.stdout.flush()

    picmill.serve(name, store=store, version=version, host=host, port=port, wait=wait, ready=ready)


@app.command()
def up(
    recipe: Annotated[str | None, Argument(help="A recipe to register, with its schedule.")] = None,
    store: Annotated[str | None, Option(help="The workers' store, in place of the stack's own MinIO.")] = None,
    port: Annotated[int, Option(min=1, max=65535, help="The Prefect server's port.")] = 4200,
    s3_port: Annotated[int, Option(min=1, max=65535, help="MinIO's port.")] = 9000,
    serve: Annotated[str | None, Option(metavar="NAME", help="Also serve this project's current model.")] = None,
    serve_port: Annotated[int, Option(min=1, max=65535, help="The served model's port.")] = 8000,
    as_json: Json = False,
) -> None:
    """Run the local stack until Ctrl-C: MinIO, a Prefect server with its UI, and workers."""
    from picmill.api import operating

    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    served = (serve, serve_port) if serve else None
    with suppress(KeyboardInterrupt), operating.up(recipe, store, port, s3_port, served) as (stack, deployments):
        found = {"ui": stack.ui, "store": stack.store, "s3": stack.s3, "passwords": str(stack.passwords)}
        found |= {"serving": stack.serving}
        _show(as_json, found | {"deployments": deployments}, *summaries.serving(stack, deployments))
        sys.stdout.flush()
        stack.watch()


@app.command()
def deploy(
    recipe: Annotated[str | None, Argument(help="A recipe to store, with a scheduled watch.")] = None,
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Register the deployments of every project in the store on the server that PREFECT_API_URL names."""
    from picmill.api import operating

    names = operating.deploy(recipe, store)
    _show(as_json, {"deployments": names}, *(f"Registered {name}" for name in names))


app.add_typer(export, name="export")


@export.command("dataset")
def export_dataset(
    name: Name,
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    format: Annotated[str, Option(help="folders or webdataset.")] = "folders",
    store: Store = None,
    version: Version = None,
    as_json: Json = False,
) -> None:
    """Write the kept pictures, with a table of sources and licences."""
    count = picmill.export_dataset(name, folder, store=store, version=version, format=format)
    _show(as_json, {"folder": str(folder), "pictures": count}, f"Wrote {count:,} pictures and sources.csv to {folder}")


@export.command("model")
def export_model(
    name: Name,
    file: Annotated[Path, Argument(help="FILE.keras, FILE.onnx, FILE.tflite, or a folder for a SavedModel.")],
    store: Store = None,
    version: Version = None,
    as_json: Json = False,
) -> None:
    """Write a model, load it again and check it against the original."""
    gap = picmill.export_model(name, file, store=store, version=version)
    _show(as_json, {"file": str(file), "difference": gap}, f"Wrote {file}. Its outputs match to within {gap:.0e}.")


def main() -> None:
    logging.root.addHandler(host.UNHEARD)  # to the end: Prefect's threads outlast the command, and may still complain
    garbage.set_threshold(100_000)  # imports and tables make many objects that all stay alive
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with reporting():
            app()
    except PicmillError as error:
        tell(f"Error: {error}")
        sys.exit(error.exit_code)
    except OSError as error:
        tell(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
        sys.exit(2 if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError) else 1)
    finally:
        garbage.freeze()  # or Python would spend most of a second on its way out, looking for cycles to free
