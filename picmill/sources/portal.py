"""A site with an index of contests, and a gallery for each."""

import re
import time
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote, urlsplit

from picmill.core import progress
from picmill.core.errors import RunError, UserError
from picmill.core.input import Input
from picmill.core.reasons import Reason, Unusable
from picmill.recipe.sources import Portal
from picmill.sources.listing import Context, Recalled
from picmill.sources.markup import Page, pages
from picmill.sources.naming import Namer, Names, clean
from picmill.web.urls import host_of, key_of

NEXT = "a[rel~=next], link[rel~=next]"


@dataclass(frozen=True)
class Contest:
    link: str  # absolute, with no trailing slash
    gallery: str
    index: str | None  # the page that links to it
    names: Names

    @property
    def name(self) -> str:
        """Without the host, so that groups, and so the dataset version, survive the site's moving."""
        return _on_site(self.link).lstrip("/") or host_of(self.link)


def list_inputs(source: Portal, context: Context) -> Iterator[Input]:
    contests = read_index(source, context)
    newest: dict[str | None, int] = {}
    for contest in contests:
        label = contest.names["label"]
        newest[label] = max(newest.get(label, 0), contest.names["year"] or 0)
    inputs: list[Input] = []
    failures = []
    with progress.step("Listing galleries", len(contests)) as advance:
        for contest in contests:
            known = context.listings.get(contest.link)
            is_newest = contest.names["year"] in (None, newest[contest.names["label"]])
            if known and _will_do(known, context, is_newest):
                inputs += known.inputs
            else:
                found, failure = _reread(contest, known, source, context)
                inputs += found
                failures += [failure] if failure else []
            advance(1)
    for link in sorted(context.listings.keys() - {contest.link for contest in contests}):
        if kept := context.listings[link].inputs:
            context.notes.append(f"{link} is no longer in the index. Its {len(kept):,} pictures were kept.")
            inputs += kept
    if not inputs:
        raise nothing_found(source, contests[0], failures[0] if len(failures) == len(contests) else None)
    check_groups(inputs, source, context)
    yield from inputs


def read_index(source: Portal, context: Context) -> list[Contest]:
    namer = Namer(source)
    contests: dict[str, Contest] = {}
    passed_over: Counter[str] = Counter()
    links = _index_links(source, source.links, context) if source.links else {source.url: None}
    for written, page in links.items():
        link = written.rstrip("/")
        if page and not source.off_site and _site(link) not in (_site(page), _site(source.url)):
            passed_over["lead off the site"] += 1
        elif not namer.matches(unquote(link)):
            passed_over["do not match the pattern"] += 1
        else:
            gallery = written if source.gallery == "{link}" else source.gallery.replace("{link}", link)
            contests.setdefault(link, Contest(link, gallery, page, namer.names(unquote(link), link)))
    why = " and ".join(f"{count:,} {reason}" for reason, count in passed_over.items())
    if not contests:
        raise UserError(
            f"None of the {len(links):,} links at {source.url} is a contest: {why}. One is "
            f"{next(iter(links)).rstrip('/')}. Correct `links` or `pattern`, or set `off_site`."
        )
    if why:
        context.notes.append(f"Of the links at {source.url}, {why}. They were passed over.")
    labels = {contest.names["label"] for contest in contests.values()}
    for label in sorted(filter(None, labels)):
        if f"miss{label}" in labels:
            context.notes.append(f"miss{label} and {label} are two classes. If they are one, add them to `aliases`.")
    return [contests[link] for link in sorted(contests)]


def _index_links(source: Portal, selector: str, context: Context) -> Mapping[str, str | None]:
    """Each link, with the first page that it is on."""
    links = ChainMap[str, str | None]()
    following = partial(Page.links, selector=source.next or NEXT)
    try:
        for page in pages(context.client(), source.url, following, links):
            links.maps.append(dict.fromkeys(page.links(selector), page.url))
    except Unusable as failure:
        raise RunError(
            f"Cannot read the portal {source.url}: {failure}. Check the address and that the site is up and "
            "allows crawling, then run again."
        ) from None
    if not links:
        raise UserError(f"The selector links: {selector!r} matches no link at {source.url}. Check the page's markup.")
    return links


def _site(url: str) -> str:
    return host_of(url).removeprefix("www.")


def _will_do(known: Recalled, context: Context, is_newest: bool) -> bool:
    if known.failed:
        return False
    return known.current or (context.quick and not context.refresh and bool(known.inputs) and not is_newest)


def read_gallery(contest: Contest, source: Portal, context: Context) -> tuple[list[Input], Unusable | None]:
    """The pictures found, and the failure that cut the gallery short, if any."""
    found: dict[str, Input] = {}
    following = partial(_following, contest, source, context)
    try:
        for page in pages(context.client(), contest.gallery, following, found, contest.index):
            for url in page.pictures(source.images):
                each = _input(url, page, contest, source)
                found.setdefault(each.key, each)
    except Unusable as failure:
        return list(found.values()), failure
    return list(found.values()), None


def _following(contest: Contest, source: Portal, context: Context, page: Page) -> list[str]:
    """On a blog, rel="next" leads to the next post, whose pictures belong to another contest."""
    if source.next:
        return page.links(source.next)
    stem = re.escape(re.sub(r"\.[a-z]{3,4}$", "", _on_site(contest.link)))
    links = page.links(NEXT)
    within = [link for link in links if re.match(rf"{stem}(?![^\W_])", _on_site(link))]
    note = (
        f'Some rel="next" links at {source.url} leave their contest and were not followed. Set `next` to follow them.'
    )
    if links != within and note not in context.notes:
        context.notes.append(note)
    return within


def _on_site(url: str) -> str:
    parts = urlsplit(url)
    return unquote(parts.path.rstrip("/") + (f"?{parts.query}" if parts.query else ""))


def _input(url: str, page: Page, contest: Contest, source: Portal) -> Input:
    names = contest.names.copy()
    if source.group and (match := re.search(source.group, unquote(urlsplit(url).path))):
        member = match["group"] if "group" in match.re.groupindex else match[1]
        names["group"] = clean(f"{contest.name}/{member}") if member else names["group"]
    reason = Reason.OPTED_OUT if page.opted_out else None
    return Input(source=url, key=key_of(url, source.cache_buster), page=page.url, reason=reason, **names)


def _reread(
    contest: Contest, known: Recalled | None, source: Portal, context: Context
) -> tuple[list[Input], Unusable | None]:
    before = known.inputs if known else ()
    found, failure = read_gallery(contest, source, context)
    if found and not failure:
        if len(found) < len(before):
            context.notes.append(
                f"The gallery {contest.gallery} now lists {len(found):,} pictures, not {len(before):,}."
            )
        context.listings.remember(contest.link, found)
        return found, None
    problem = f"could not be read: {failure}" if failure else "shows no pictures"
    fallback = f" The {len(before):,} pictures that it listed before were kept." if before else ""
    context.notes.append(f"The gallery {contest.gallery} {problem}.{fallback}")
    merged = list({each.key: each for each in (*before, *found)}.values())
    since = known.unread_since if known else None
    if (
        failure
        and failure.reason is not Reason.ROBOTS
        and (failure.passing or failure.refused)
        and (since or not before)
    ):
        since = since or time.time()
        context.unread.append((Input(source=contest.gallery, key="", detail=failure.detail, **contest.names), since))
    context.listings.remember(contest.link, merged, bool(failure or before), since)
    return merged, failure


def nothing_found(source: Portal, example: Contest, failure: Unusable | None) -> Exception:
    if failure:
        kind = UserError if failure.reason is Reason.MISSING else RunError
        return kind(f"No gallery could be read. At {example.gallery}, {failure}. Check `gallery` and the site.")
    return UserError(
        f"The selector images: {source.images!r} matches no picture in any gallery, such as {example.gallery}. "
        "Check the page's markup."
    )


def check_groups(inputs: Sequence[Input], source: Portal, context: Context) -> None:
    missed = sum(each.group is None for each in inputs) if source.group else 0
    if missed and missed == len(inputs):
        raise UserError(
            f"The pattern group: {source.group!r} matches no picture's path, so one person could land on both sides "
            "of the split. Correct it (`picmill build --dry-run` shows the paths), or remove it."
        )
    if missed:
        context.notes.append(f"The group pattern does not match {missed:,} pictures from {source.url}.")
