"""The operations that put a store's projects on a Prefect server: the user's, or the local stack's."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from picmill.api.projects import Where, read_target, registered
from picmill.core.errors import PicmillError, UserError
from picmill.recipe.recipe import project_name
from picmill.services.discovery import chosen_store
from picmill.services.processes import require_free
from picmill.stack.connection import prefect_server
from picmill.stack.launcher import Stack, launched
from picmill.store.opening import open_store
from picmill.store.project import projects_in


def deploy(recipe: str | None, store: Where) -> list[str]:
    """Returns the deployments' names."""
    with prefect_server(or_embedded=False):
        from picmill.stack.registering.registration import register

        given = read_target(recipe) if recipe else None
        opened = open_store(chosen_store(store))
        # Read before a given recipe takes its project's place: an older picmill kept no other record of the schedule.
        earlier: dict[str, str | None] = {}
        for project in projects_in(opened):
            with suppress(PicmillError, ValueError):  # one damaged project must not keep the stack from starting
                earlier[project.name] = project.recipe().schedule
        if recipe:
            registered(recipe, store)
        return register(projects_in(opened), given, earlier)


@contextmanager
def up(
    recipe: str | None, store: str | None, port: int, s3_port: int, served: tuple[str, int] | None = None
) -> Iterator[tuple[Stack, list[str]]]:
    """The stack at work, and its deployments' names. `served` is a project whose model it serves, and the port."""
    if recipe:
        read_target(recipe)  # a mistake in it should not wait for the servers
    if served:
        _check_served(*served, taken=(port, s3_port))
    with launched(store, port, s3_port) as stack:
        deployments = deploy(recipe, stack.store)
        stack.start_workers()
        if served:
            stack.start_serving(*served)
        yield stack, deployments


def _check_served(name: str, port: int, taken: tuple[int, ...]) -> None:
    try:
        project_name(name)
    except ValueError as error:
        raise UserError(f"--serve takes a project's name, and '{name}' is none: {error}.") from None
    if port in taken:
        raise UserError(f"Port {port} is for another of the stack's servers. Choose another with --serve-port.")
    require_free(port, "the served model", "--serve-port")
