"""Taking turns at one host, and knowing when to leave it alone."""

import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from picmill.core.reasons import Reason, Unusable
from picmill.recipe.crawl import Crawl

log = logging.getLogger(__name__)

FIRST_CONNECTS = 3  # failures in a row before giving up on a host that has never answered
LATER_CONNECTS = 10  # and on one that has, which comes to about a minute
STUCK_URLS = 10  # different URLs in a row that time out or are told to come back later
FAILING_URLS = 20  # different URLs in a row that fail in any passing way, after which each gets one try
REPLY_SECONDS = 0.05
LONG_WAIT = 5  # seconds, from which a wait could pass for a hang
QUIET_SECONDS = 60  # after telling of a pause, during which only a much longer one is told of


class Stopped(Exception):
    """The caller no longer wants the reply."""


class Host:
    def __init__(self, crawl: Crawl, last_contact: float | None, name: str) -> None:
        self.name = name
        self._crawl = crawl
        self._changed = threading.Condition()
        self._active = 0
        self._floor = 0.0
        self._told_pause = 0.0
        self._quiet_until = 0.0
        self._last_contact = last_contact
        self._delay = self.draw_delay()
        self._answered = False
        self._connect_failures = 0
        self._stuck: set[str] = set()
        self._failing: set[str] = set()
        self.ready_at = 0.0 if last_contact is None else last_contact + self._delay
        self.abandoned: Unusable | None = None

    def draw_delay(self) -> float:
        return max(self._floor, random.uniform(*self._crawl.delay_range))

    def seconds_for(self, requests: int) -> float:
        """An estimate that counts the delays and a nominal time for each reply."""
        delay = max(self._floor, sum(self._crawl.delay_range) / 2)
        lanes = self._crawl.per_host
        return requests * (delay + REPLY_SECONDS if lanes == 1 else max(delay, REPLY_SECONDS / lanes))

    @property
    def worth_retrying(self) -> bool:
        return not self.abandoned and len(self._failing) < FAILING_URLS

    @contextmanager
    def turn(self, stop: threading.Event | None) -> Iterator[None]:
        """Waits until a request may start."""
        with self._changed:
            while True:
                if stop and stop.is_set():
                    raise Stopped
                if self.abandoned:
                    raise Unusable(self.abandoned.reason, self.abandoned.detail, passing=True)
                wait = self.ready_at - time.monotonic()
                if wait <= 0 and self._active < self._crawl.per_host:
                    break
                self._changed.wait(min(wait, 1) if wait > 0 else 1)
            self._active += 1
            self._rest()
        try:
            yield
        finally:
            with self._changed:
                self._active -= 1
                # Counting from the end as well keeps the gap whole as the server sees it, however long connecting took.
                if not self._active:
                    self._rest()
                self._changed.notify()

    def _rest(self) -> None:
        if self._active:  # one draw a request: the larger of two would skew the range
            self._delay = self.draw_delay()
        self._last_contact = time.monotonic()
        self.ready_at = max(self.ready_at, self._last_contact + self._delay)

    def slow_to(self, seconds: float) -> None:
        """Obeys a Crawl-delay."""
        with self._changed:
            if seconds > self._crawl.max_wait:
                self._leave(Unusable(Reason.ROBOTS, f"it asks for {seconds:g} s between requests, over max_wait"))
                return
            if seconds >= LONG_WAIT and seconds > max(self._floor, self._crawl.delay_range[0]):
                log.warning("Leaving %g s between requests to %s, as its robots.txt asks.", seconds, self.name)
            self.keep_apart(seconds)

    def keep_apart(self, seconds: float) -> None:
        """Never less than this between requests."""
        with self._changed:
            if seconds > self._floor:
                self._floor = seconds
                if self._last_contact is not None:
                    self.ready_at = max(self.ready_at, self._last_contact + seconds)

    def pause(self, seconds: float) -> None:
        with self._changed:
            if seconds > self._crawl.max_wait:
                self._leave(Unusable(Reason.HTTP_ERROR, f"it asks to be left for {seconds:g} s, over max_wait"))
                return
            now = time.monotonic()
            self.ready_at = max(self.ready_at, now + seconds)
            news = now >= self._quiet_until or seconds >= 2 * self._told_pause
            if seconds >= LONG_WAIT and news and not self.abandoned:
                self._told_pause, self._quiet_until = seconds, now + QUIET_SECONDS
                log.warning("Waiting %.0f s for %s, which is turning requests away.", seconds, self.name)

    def _leave(self, failure: Unusable) -> None:
        if not self.abandoned:
            log.warning("Leaving %s until the next run: %s.", self.name, failure.detail)
        self.abandoned = failure

    def answered(self) -> None:
        with self._changed:
            self._answered, self._connect_failures = True, 0
            self._stuck.clear()
            self._failing.clear()

    def failed(self, url: str, failure: Unusable, stuck: bool) -> None:
        with self._changed:
            self._answered, self._connect_failures = True, 0
            self._failing.add(url)
            if stuck:
                self._stuck.add(url)
            if len(self._stuck) >= STUCK_URLS:
                self.abandoned = Unusable(failure.reason, f"{failure.detail}, {STUCK_URLS} times running at its host")

    def refused(self, failure: Unusable) -> None:
        with self._changed:
            self._connect_failures += 1
            if self._connect_failures >= (LATER_CONNECTS if self._answered else FIRST_CONNECTS):
                self.abandoned = failure
            self.ready_at = max(self.ready_at, time.monotonic() + min(0.125 * 2**self._connect_failures, 15))
