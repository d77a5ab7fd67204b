"""Many pictures at once: hosts in parallel, each at its own pace."""

import heapq
import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from picmill.core.input import Input
from picmill.core.reasons import Reason, Unusable
from picmill.web.client import Client, Errand, NotOwned, host_of
from picmill.web.hosts import Stopped
from picmill.web.pictures import picture_in

THREADS = 64
WAITING_RESULTS = 16
TICK_SECONDS = 1.0

Result = tuple[Input, bytes | Unusable]


@dataclass(slots=True)
class _Job:
    input: Input
    errand: Errand
    due: float = 0.0


def fetch_all(client: Client, inputs: Sequence[Input]) -> Generator[Result | None, None, None]:
    """Each input with its bytes or its failure, as they arrive, and None every second that nothing does.

    An input that redirects to a host which the client does not own is left out.
    """
    sweep = _Sweep(client, inputs)
    try:
        left = len(inputs)
        while left:
            try:
                result = sweep.results.get(timeout=TICK_SECONDS)
            except queue.Empty:
                yield None
                continue
            left -= 1
            if isinstance(result, tuple):
                yield result
            elif not isinstance(result, NotOwned):
                raise result
    finally:
        sweep.close()


class _Sweep:
    """A host has `per_host` lanes. A thread takes whichever lane is ready first, so none sleeps through a delay."""

    def __init__(self, client: Client, inputs: Sequence[Input]) -> None:
        self.results: queue.Queue[Result | Exception] = queue.Queue(WAITING_RESULTS)
        self._client = client
        self._stop = threading.Event()
        self._changed = threading.Condition()
        self._jobs: defaultdict[str, deque[_Job]] = defaultdict(deque)
        for each in inputs:
            errand = Errand(each.source, client.crawl.max_bytes, each.page, is_picture=True, stop=self._stop)
            self._jobs[host_of(each.source)].append(_Job(each, errand))
        lanes = {host: min(client.crawl.per_host, len(jobs)) for host, jobs in self._jobs.items()}
        self._lanes = sorted((0.0, host) for host, count in lanes.items() for _ in range(count))
        for _ in range(min(THREADS, len(self._lanes))):
            threading.Thread(target=self._work, name="picmill-fetch", daemon=True).start()

    def close(self) -> None:
        with self._changed:
            self._stop.set()
            self._changed.notify_all()

    def _work(self) -> None:
        while taken := self._take():
            host, job = taken
            result: Result | Exception | None = None
            try:
                result = job.input, picture_in(self._client.attempt(job.errand))
            except Unusable as failure:
                result = self._retry_or_fail(host, job, failure)
            except Stopped:
                return
            except Exception as error:  # raised again in the caller's thread
                result = error
            if result is not None:
                self._deliver(result)
            self._release(host)

    def _take(self) -> tuple[str, _Job] | None:
        with self._changed:
            while self._lanes and not self._stop.is_set():
                wait = self._lanes[0][0] - time.monotonic()
                if wait > 0:
                    self._changed.wait(wait)
                    continue
                _, host = heapq.heappop(self._lanes)
                if self._jobs[host]:
                    return host, self._jobs[host].popleft()
            # Every remaining lane is held by a thread, which will take it up again.
            return None

    def _retry_or_fail(self, host: str, job: _Job, failure: Unusable) -> Result | None:
        wait = self._client.retry_in(job.errand, failure)
        with self._changed:
            jobs = self._jobs[host]
            if failure.reason is Reason.TIMEOUT:
                # URLs that hang tend to be neighbours. Moving on keeps them from passing for a host that is down.
                jobs.rotate(len(jobs) // 3)
            if wait is None:
                return job.input, Unusable(failure.reason, failure.detail, failure.passing)
            job.due = time.monotonic() + wait
            jobs.append(job)
        return None

    def _release(self, host: str) -> None:
        state = self._client.host(host)
        with self._changed:
            if jobs := self._jobs[host]:
                heapq.heappush(self._lanes, (0.0 if state.abandoned else max(state.ready_at, jobs[0].due), host))
            self._changed.notify()

    def _deliver(self, result: Result | Exception) -> None:
        while not self._stop.is_set():
            with suppress(queue.Full):
                self.results.put(result, timeout=TICK_SECONDS)
                break
