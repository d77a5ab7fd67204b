"""The one HTTP client: robots.txt, turns at each host, redirects and retries."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from urllib.parse import quote, urljoin

from protego import Protego
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from picmill.core.reasons import Reason, Unusable
from picmill.recipe.crawl import Crawl
from picmill.web.addresses import Allowed
from picmill.web.hosts import Host
from picmill.web.reservations import TDMREP_PATH, Reservations
from picmill.web.transport import NoConnection, Reply, Transport, normalise
from picmill.web.urls import host_of

__all__ = ["Client", "Errand", "NotOwned", "Reply", "host_of"]

AGENT = "picmill"
MAX_REDIRECTS = 10
PAGE_BYTES = 20_000_000
ROBOTS_BYTES = 512 << 10  # RFC 9309 lets a crawler stop reading here
ROBOTS_SECONDS = 24 * 3600  # and keep the rules this long
ROBOTS_FAILURE_SECONDS = 600
TIMEOUT_TRIES = 4  # what a missed deadline counts as
REDIRECTS = {301, 302, 303, 307, 308}
BUSY = {429, 503}
URL_MARKS = "!#$%&'()*+,/:;=?@[]~"
_RETRY_AFTER = Retry()


class NotOwned(Exception):
    """The request leads to a host that another worker is fetching from."""


class _NoRules(Unusable):
    """robots.txt could not be read, and has had its own retries."""


@dataclass(slots=True)
class Errand:
    """One URL to get, over however many tries."""

    url: str
    max_bytes: int
    referer: str | None = None
    exempt: bool = False  # from robots.txt, at the URL's own host only
    is_robots: bool = False
    is_picture: bool = False
    stop: threading.Event | None = None
    tries: int = 0


@dataclass
class _Rules:
    lock: threading.Lock = field(default_factory=threading.Lock)
    expires: float = 0.0
    parsed: Protego | None = None
    failure: Unusable | None = None
    text: str = ""
    reservations: Reservations | None = None  # read when first needed


class Client:
    """Safe to share between threads. With `wait_first`, every host counts as having just been contacted."""

    def __init__(
        self,
        crawl: Crawl,
        own_hosts: Sequence[str],
        owns: Callable[[str], bool] = lambda host: True,
        wait_first: bool = False,
    ) -> None:
        self.crawl = crawl
        self._owns = owns
        self._last_contact = time.monotonic() if wait_first else None
        self._transport = Transport(Allowed([*own_hosts, *crawl.allow_hosts]), crawl.deadline)
        about = "; ".join(filter(None, ["image dataset builder", crawl.contact]))
        self._headers = {
            "User-Agent": f"{AGENT}/{version('picmill')} ({about})",
            "Accept": "*/*",
            "Accept-Encoding": "gzip, deflate",
        }
        self._hosts: dict[str, Host] = {}
        self._rules: dict[str, _Rules] = {}

    def host(self, key: str) -> Host:
        return self._hosts.get(key) or self._hosts.setdefault(key, Host(self.crawl, self._last_contact, key))

    def get(self, url: str, referer: str | None = None, robots: bool = True, max_bytes: int = PAGE_BYTES) -> Reply:
        """The reply at the end of the redirects, after any retries. Raises Unusable."""
        return self._persist(Errand(url, max_bytes, referer, exempt=not robots))

    def attempt(self, errand: Errand) -> Reply:
        """One try. Raises Unusable."""
        headers = self._headers
        if errand.referer:
            headers = headers | {"Referer": quote(errand.referer.partition("#")[0], safe=URL_MARKS)}
        url = errand.url
        for hop in range(MAX_REDIRECTS + 1):
            key = host_of(url)
            if not key:
                raise Unusable(Reason.BAD_URL, "after a redirect" if hop else "")
            if hop and not errand.is_robots and not self._owns(key):
                raise NotOwned
            url = normalise(url)
            host = self.host(key)
            if not errand.is_robots and not (errand.exempt and key == host_of(errand.url)):
                self._obey_robots(url, host, errand.stop)
            if errand.is_picture and self.is_reserved(url, errand.stop):
                raise Unusable(Reason.OPTED_OUT)
            with host.turn(errand.stop):
                reply = self._exchange(host, url, headers, errand)
            if reply.status == 200:
                return reply
            url = _redirected(reply)
        raise Unusable(Reason.REDIRECT_LOOP)

    def is_reserved(self, url: str, stop: threading.Event | None = None) -> bool:
        """Whether the site as a whole opts out of training for this URL, whose robots.txt has been read."""
        origin, rules = self._rules_for(url)
        with rules.lock:
            if rules.reservations is None:
                tdmrep = b""
                if not rules.parsed or rules.parsed.can_fetch(origin + TDMREP_PATH, AGENT):
                    with suppress(Unusable):  # most sites have none, and say so in any way
                        errand = Errand(origin + TDMREP_PATH, ROBOTS_BYTES, is_robots=True, stop=stop)
                        tdmrep = self._persist(errand).body
                rules.reservations = Reservations(rules.text, tdmrep)
            return rules.reservations.cover(url, AGENT)

    def _rules_for(self, url: str) -> tuple[str, _Rules]:
        origin = "/".join(url.split("/", 3)[:3])
        return origin, self._rules.get(origin) or self._rules.setdefault(origin, _Rules())

    def retry_in(self, errand: Errand, failure: Unusable) -> float | None:
        """Counts a failed try. Gives the seconds to leave before another, or None if there should be none."""
        errand.tries += TIMEOUT_TRIES if failure.reason is Reason.TIMEOUT else 1
        settled = isinstance(failure, _NoRules) or failure.reason in (Reason.PRIVATE_ADDRESS, Reason.NOT_IMAGE)
        if settled or not failure.passing or errand.tries > self.crawl.retries:
            return None
        return _backoff(errand.tries) if self.host(host_of(errand.url)).worth_retrying else None

    def _persist(self, errand: Errand) -> Reply:
        while True:
            try:
                return self.attempt(errand)
            except Unusable as failure:
                wait = self.retry_in(errand, failure)
                if wait is None:
                    raise
            time.sleep(wait)

    def _exchange(self, host: Host, url: str, headers: dict[str, str], errand: Errand) -> Reply:
        """A reply that is a success or a redirect. The host learns how it went before the next request starts."""
        try:
            reply = self._transport.exchange(url, headers, errand.max_bytes)
        except NoConnection as failure:
            host.refused(failure)
            raise
        except Unusable as failure:
            if failure.reason in (Reason.TIMEOUT, Reason.UNREACHABLE):
                host.failed(url, failure, stuck=failure.reason is Reason.TIMEOUT)
            elif failure.reason is Reason.PRIVATE_ADDRESS:
                host.abandoned = failure  # its other URLs are refused at once, without waiting their turns
            raise
        status = reply.status
        if status >= 500 or status in (408, 425, 429):
            error = Unusable(Reason.HTTP_ERROR, f"HTTP {status}", passing=True)
            host.failed(url, error, stuck=status in BUSY)
            host.pause(max(_retry_after(reply), _backoff(errand.tries + 1) if status in BUSY else 0))
            raise error
        host.answered()
        if status == 200 or (status in REDIRECTS and "Location" in reply.headers):
            return reply
        raise Unusable(Reason.MISSING if status in (404, 410) else Reason.HTTP_ERROR, f"HTTP {status}")

    def _obey_robots(self, url: str, host: Host, stop: threading.Event | None) -> None:
        origin, rules = self._rules_for(url)
        with rules.lock:
            if time.monotonic() >= rules.expires:
                self._read_rules(rules, origin, stop)
                if rules.parsed:
                    host.slow_to(rules.parsed.crawl_delay(AGENT) or 0)
        if rules.failure:
            raise _NoRules(rules.failure.reason, rules.failure.detail, passing=True)
        if rules.parsed and not rules.parsed.can_fetch(url, AGENT):
            raise Unusable(Reason.ROBOTS)

    def _read_rules(self, rules: _Rules, origin: str, stop: threading.Event | None) -> None:
        """As RFC 9309 has it: a missing robots.txt allows everything, and a failing one allows nothing for now."""
        parsed, text = None, ""
        failure: Unusable | None = None
        try:
            body = self._persist(Errand(f"{origin}/robots.txt", PAGE_BYTES, is_robots=True, stop=stop)).body
            text = body[:ROBOTS_BYTES].decode("utf-8-sig", "replace")
            parsed = Protego.parse(text)
        except NoConnection as error:
            failure = error
        except Unusable as error:
            if error.passing and error.reason is not Reason.PRIVATE_ADDRESS:
                failure = Unusable(error.reason, f"robots.txt: {error.detail}")
        rules.parsed, rules.failure, rules.text, rules.reservations = parsed, failure, text, None
        rules.expires = time.monotonic() + (ROBOTS_FAILURE_SECONDS if failure else ROBOTS_SECONDS)


def _backoff(tries: int) -> float:
    return min(0.05 * 2**tries, 2)


def _retry_after(reply: Reply) -> float:
    value = reply.headers.get("Retry-After", "0").strip()
    try:
        # The standard has whole seconds or a date, but some servers send fractions.
        return float(value) if value.replace(".", "").isdigit() else _RETRY_AFTER.parse_retry_after(value)
    except (InvalidHeader, ValueError, OverflowError):
        return 0


def _redirected(reply: Reply) -> str:
    # Headers are read as Latin-1, so this gives back the server's own bytes, escaped.
    target = quote(reply.headers.getlist("Location")[0].strip(), safe=URL_MARKS, encoding="latin-1")
    try:
        return urljoin(reply.url, target)
    except ValueError:
        raise Unusable(Reason.BAD_URL, "after a redirect") from None
