"""Pictures that a search engine finds for each class's keywords."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from itertools import chain
from urllib.parse import unquote

from picmill.core import progress
from picmill.core.errors import RunError, UserError
from picmill.core.input import Input
from picmill.core.reasons import Reason, Unusable
from picmill.recipe.sources import Search
from picmill.sources.apis import require_contact
from picmill.sources.listing import Context
from picmill.sources.naming import Namer
from picmill.sources.results import Hit, Refused, is_forbidden
from picmill.sources.thumbnails import is_old_revision, is_original
from picmill.web.urls import TRACKING, host_of, key_of, without_login

# The module with a function of the engine's name, which yields one keyword's pages of hits.
ENGINES = {"wikimedia": "apis", "openverse": "apis", "bing": "scraped", "baidu": "scraped", "google": "scraped"}
IDLE_PAGES = 2  # in a row with nothing new end a keyword


def list_inputs(source: Search, context: Context) -> Iterator[Input]:
    if source.engine == "wikimedia":
        require_contact(source, context.client().crawl)
    namer = Namer(source)
    inputs: list[Input] = []
    with progress.step(f"Searching {source.engine}", len(source.classes)) as advance:
        for label, keywords in source.classes.items():
            for each in _class_inputs(source, context, label, list(dict.fromkeys(keywords))):
                inputs.append(replace(each, **namer.names(unquote(each.source), source.engine, label=label)))
            advance(1)
    namer.finish(context, f"the results from {source.engine}", private=True)
    if source.engine == "openverse":
        context.notes.append("Made using the Openverse API, and not endorsed or certified by Openverse.")
    yield from inputs


def _class_inputs(source: Search, context: Context, label: str, keywords: list[str]) -> list[Input]:
    searches = [_Keyword(source, context, label, keyword) for keyword in keywords]
    found: dict[str, Input] = {}
    usable = 0
    for at, search in enumerate(searches):
        usable += search.take(found, -(-(source.count - usable) // (len(searches) - at)))
        search.save(final=False)
    for search in searches:  # those with more to give make up for those that ran short
        usable += search.take(found, source.count - usable)
    if not usable:
        raise RunError(
            f"{source.engine} found no pictures for the class {label} ({', '.join(keywords)}). "
            "Try other keywords, looser filters or another engine."
        )
    for search in searches:
        search.save(final=True)
    if usable < source.count:
        context.notes.append(f"{source.engine} found {usable:,} of the {source.count:,} pictures wanted for {label}.")
    return list(found.values())


class _Keyword:
    """One keyword's results, from the store or from the engine, read only as far as they are needed."""

    def __init__(self, source: Search, context: Context, label: str, keyword: str) -> None:
        self._source, self._context, self._keyword = source, context, keyword
        self._name = f"{label}: {keyword}"
        known = context.listings.get(self._name)
        remembered = known.inputs if known else ()
        self._before = [each for each in remembered if not _outdated(each, source)]
        self._read: dict[str, Input] = {}
        self._asked = False
        self._unfinished = not known or known.failed or len(self._before) < len(remembered)
        if known and not self._unfinished and (known.current or not context.refresh):
            self._results = iter(self._before)
        elif self._unfinished:
            self._results = chain(self._before, self._ask())
        else:
            # An engine that now fails, or finds less, does not take away what it found before.
            self._results = chain(self._ask(), self._before)

    def take(self, found: dict[str, Input], wanted: int) -> int:
        """Adds up to `wanted` usable pictures that `found` lacks, and says how many."""
        taken = 0
        while taken < wanted and (each := next(self._results, None)):
            picture = key_of(each.key, TRACKING)
            self._read.setdefault(picture, each)
            if picture not in found:
                found[picture] = each
                taken += not each.reason
        return taken

    def save(self, final: bool) -> None:
        """Until its class is full a keyword may be asked for more, so a run that resumes must be able to go on."""
        if self._asked or (final and self._unfinished):
            self._context.listings.remember(self._name, list(self._read.values()), failed=not final)

    def _ask(self) -> Iterator[Input]:
        self._asked = True
        try:
            yield from self._inputs()
        except (Unusable, Refused) as failure:
            if self._unfinished:
                raise self._error(failure) from None
            self._context.notes.append(f"{self._error(failure)} Its earlier results were kept.")

    def _inputs(self) -> Iterator[Input]:
        source = self._source
        engine = getattr(import_module(f"picmill.sources.{ENGINES[source.engine]}"), source.engine)
        seen: set[str] = set()
        idle = 0
        try:
            for hits in engine(self._context.client(), source, self._keyword):
                idle += 1
                for hit in hits:
                    if hit.url not in seen:
                        seen.add(hit.url)
                        idle = 0
                        if hit.wanted:
                            yield _input(hit, source)
                if idle >= IDLE_PAGES:
                    return
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise Refused(f"its reply is not in the form that picmill knows ({type(error).__name__})") from None

    def _error(self, failure: Exception) -> Exception:
        engine = self._source.engine
        if isinstance(failure, Unusable) and failure.reason is Reason.ROBOTS and not failure.passing:
            return UserError(
                f"The robots.txt of {engine} bars crawlers from its result pages. Use engine: wikimedia or openverse, "
                "which have APIs. If you have permission to read those pages, set ignore_robots: true on this source."
            )
        nameless = engine == "wikimedia" and is_forbidden(failure) and not self._context.client().crawl.contact
        return RunError(
            f"The search for {self._keyword!r} on {engine} failed: {str(failure)[:200]}. "
            + ("It may want a contact: set crawl.contact. " if nameless else "")
            + "Run again later, which keeps the keywords already read, or use another engine."
        )


def _outdated(remembered: Input, source: Search) -> bool:
    """A stored listing may hold addresses that the APIs' hits never have. It is then read again."""
    url = remembered.source
    if source.engine == "wikimedia" and is_old_revision(url):
        return True
    return ENGINES[source.engine] == "apis" and is_original(url)


def _input(hit: Hit, source: Search) -> Input:
    # JSON can hold half of a surrogate pair, which no table can store.
    url, stands_for, page, licence, author = (
        str(text or "").encode(errors="replace").decode()
        for text in (hit.url, hit.stands_for, hit.page, hit.licence, hit.author)
    )
    url = without_login(url)
    reason = None if host_of(url) else Reason.BAD_URL
    if source.licences and hit.licence_code not in source.licences:
        reason = Reason.LICENCE
    return Input(
        source=url,
        key=key_of(without_login(stands_for) or url, source.cache_buster),
        page=page if host_of(page) else None,
        licence=licence or None,
        author=author or None,
        reason=reason,
    )
