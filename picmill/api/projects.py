"""From a command's arguments to a project."""

from pathlib import Path
from typing import Any

from picmill.core.errors import UserError
from picmill.recipe.recipe import Recipe
from picmill.services.discovery import chosen_store
from picmill.store.neighbours import warn_if_shadowing
from picmill.store.opening import open_store
from picmill.store.project import Project, open_project

Where = str | Path | None
Target = str | Path | dict[str, Any] | Recipe


def existing(name: str, store: Where) -> Project:
    project = open_project(name, chosen_store(store))
    if not store:
        warn_if_shadowing(project.store, project.name, project.state())
    return project


def read_target(target: Target, name: str | None = None) -> Recipe:
    """A recipe from a YAML file, a folder of pictures or a dict, under `name` if one is given."""
    from picmill.recipe.loading import folder_recipe, load_recipe, parse_recipe

    if isinstance(target, Recipe):
        recipe = target
    elif isinstance(target, dict):
        recipe = parse_recipe(target, "The recipe")
    elif (path := Path(target).expanduser()).is_dir():
        recipe = folder_recipe(path, name)
    elif path.is_file():
        recipe = load_recipe(path)
    else:
        raise UserError(f"There is no recipe or folder {target}. Check the path, or write one with `picmill init`.")
    return parse_recipe(recipe.model_dump(mode="json") | {"name": name}, "The options") if name else recipe


def registered(target: Target, store: Where, name: str | None = None) -> tuple[Project, str]:
    """The target's project, with the recipe stored in it, and that recipe's version."""
    recipe = read_target(target, name)
    project = Project(open_store(chosen_store(store)), recipe.name)
    _check_store_is_no_source(project, recipe)
    if isinstance(target, str | Path) and Path(target).expanduser().is_dir():
        _check_same_folder(project, recipe, named=name is not None)
    return project, project.register(recipe)


def _check_store_is_no_source(project: Project, recipe: Recipe) -> None:
    """Each run would take in the store's own files. Hidden folders, such as .picmill, are not listed."""
    store = f"{project.store.url}/"
    for source in recipe.sources:
        folder = f"{source.path.rstrip('/')}/" if source.kind == "folder" else None
        if folder and store.startswith(folder) and "/." not in f"/{store.removeprefix(folder)}":
            raise UserError(f"The store {project.store.url} lies among the pictures. Choose a --store outside them.")


def _check_same_folder(project: Project, recipe: Recipe, named: bool) -> None:
    """`--name` may point a project at its folder's new place, once the old one is gone."""
    state = project.state()
    if not state.datasets or state.damaged:
        return
    earlier = [getattr(source, "path", source.kind) for source in project.recipe(state.datasets[-1].recipe).sources]
    moved = named and len(earlier) == 1 and Path(earlier[0]).is_absolute() and not Path(earlier[0]).exists()
    if earlier != [getattr(recipe.sources[0], "path", None)] and not moved:
        raise UserError(
            f"The project {project.name} in this store was built from {', '.join(earlier)}, not from this folder. "
            f"Give this one another name with --name. If the folder has moved, say so with --name {project.name}."
        )
