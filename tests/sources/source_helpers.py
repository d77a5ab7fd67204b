from dataclasses import replace

from pydantic import TypeAdapter

from picmill.recipe.crawl import Crawl
from picmill.recipe.sources import Source, own_hosts
from picmill.sources.listing import Context, Listings, Recalled
from picmill.sources.registry import list_inputs
from picmill.web.client import Client

parse = TypeAdapter(Source).validate_python


class Remembered(Listings):
    """As a later crawl finds them."""

    def remember(self, name, inputs, failed=False, unread_since=None):
        self[name] = Recalled(list(inputs), failed, False, unread_since)


def listed(settings, listings=None, notes=None, crawl=None, **options):
    """A source's inputs. Those that can be read are read at once, and give the same bytes later."""
    source = parse({name: str(value) if name == "path" else value for name, value in settings.items()})
    client = Client(Crawl(**{"delay": 0, "retries": 0} | (crawl or {})), own_hosts([source]))
    listings, notes = Remembered() if listings is None else listings, [] if notes is None else notes
    context = Context(lambda: client, listings, notes=notes, **options)
    return [replace(each, read=_held(each.read)) if each.read else each for each in list_inputs(source, context)]


def _held(read):
    try:
        data = read()
    except Exception as error:
        failure = error

        def fail():
            raise failure

        return fail
    return lambda: data
