"""Several models on one dataset version, ranked on validation data. The test split is not touched."""

import time

from picmill.core.errors import UserError
from picmill.recipe.model import Model
from picmill.recipe.recipe import Recipe
from picmill.report.comparison import Contender, render_comparison
from picmill.store.lease import working
from picmill.store.project import Project
from picmill.training.files import predictor
from picmill.training.job import Job
from picmill.training.stored_dataset import PictureStream

SHARED_SETTINGS = ("task", "ordered", "seed", "time_limit", "font", "glyphs")
TIMED_PICTURES = 128


def contenders(recipe: Recipe) -> list[Model]:
    """The recipe's list, or else its model beside the presets. They share its task and its budget."""
    defaults = Model()
    listed = recipe.compare or [recipe.model, Model(preset="fast"), Model(preset="balanced")]
    shared = [
        model.model_copy(
            update={
                name: getattr(recipe.model, name)
                for name in SHARED_SETTINGS
                if getattr(model, name) == getattr(defaults, name)
            }
        )
        for model in listed
    ]
    return list({model.model_dump_json(): model for model in shared}.values())


def contend(project: Project, dataset: str, recipe: str, settings: Model) -> Contender:
    job = Job(project, project.dataset(dataset), recipe, settings)
    if not job.val:
        raise UserError("Models are ranked on validation data, and there is none. Add pictures or raise `split.val`.")
    with working(project, f"train-{job.version}"):
        if not project.state().model(job.version):
            job.train(job.embed(test=False)[1])
    model = project.model(job.version)
    details, sizes = project.get_json(model.training), project.store.sizes(f"{project.folder}/objects")
    pictures = PictureStream(job.stored, job.val)[:TIMED_PICTURES]
    with predictor(project, model) as loaded:
        loaded.predict(pictures)  # loading and compiling are not prediction
        started = time.perf_counter()
        loaded.predict(pictures)
        speed = len(pictures) / (time.perf_counter() - started)
    return Contender(
        title=model.title,
        version=model.version,
        seconds=details["seconds"],
        megabytes=sum(sizes[project.key(name)] for name in model.files.values()) / 1e6,
        pictures_per_second=speed,
        **details["validation"],
    )


def rank(project: Project, dataset: str, found: list[Contender]) -> list[Contender]:
    ranked = sorted(found, key=lambda entry: (-entry.accuracy, entry.seconds))
    page = project.put(render_comparison(project.name, dataset, ranked).encode(), ".html")
    project.update(lambda state: setattr(state, "comparison", page))
    return ranked
