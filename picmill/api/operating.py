"""The operations that put a store's projects on a Prefect server: the user's, or the local stack's."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from picmill.api.projects import Where, read_target, registered
from picmill.core.errors import PicmillError
from picmill.services.discovery import chosen_store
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
def up(recipe: str | None, store: str | None, port: int, s3_port: int) -> Iterator[tuple[Stack, list[str]]]:
    """The stack at work, and its deployments' names."""
    if recipe:
        read_target(recipe)  # a mistake in it should not wait for the servers
    with launched(store, port, s3_port) as stack:
        deployments = deploy(recipe, stack.store)
        stack.start_workers()
        yield stack, deployments
