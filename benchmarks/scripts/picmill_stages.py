"""A build's stages with no Prefect, timed after start-up like the peers': picmill_stages.py RECIPE prepare|copies."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module

from picmill.api.projects import registered
from picmill.dataset.build import building
from picmill.dataset.preparing import prepare_batch, preparer
from picmill.dataset.relating import Relating
from picmill.flows.building import run_stages

BATCHES_AT_ONCE = 2  # as in a flow
LAST_STAGES = {"prepare": prepare_batch, "copies": Relating.among_signed}
LATE_IMPORTS = {"prepare": "picmill.web.fetching", "copies": "picmill.dataset.copies.pairs"}


class Reached(Exception):
    pass


class UpTo:
    """Runs the stages as plain calls, and stops the build after `last`."""

    def __init__(self, last):
        self._last = last

    def once(self, work, *arguments):
        return self._after(work, work(*arguments))

    def each(self, work, batches, dask, **shared):
        with ThreadPoolExecutor(BATCHES_AT_ONCE) as pool:
            return self._after(work, list(pool.map(lambda batch: work(batch, **shared), batches)))

    def _after(self, work, result):
        if work is self._last:
            raise Reached
        return result


if __name__ == "__main__":
    with building(*registered(sys.argv[1], None)) as build:
        preparer(build.recipe)
        for module in ("cv2", "pyarrow.parquet", LATE_IMPORTS[sys.argv[2]]):
            import_module(module)
        start = time.perf_counter()
        with suppress(Reached):
            run_stages(UpTo(LAST_STAGES[sys.argv[2]]), build, accept_loss=False)
        seconds = time.perf_counter() - start
        originals = {row["original"] for row in build.project.ledger(build.pictures).rows().values()}
    print(json.dumps({"seconds": seconds, "pictures": len(originals)}))
