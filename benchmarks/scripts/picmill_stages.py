"""A build's stages with no Prefect, timed after start-up like the peers': picmill_stages.py RECIPE prepare|copies."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from picmill.api.projects import registered
from picmill.dataset.build import Build
from picmill.dataset.originals import fetch_lane
from picmill.dataset.preparing import prepare_batch, preparer
from picmill.dataset.relating import sign_batch

BATCHES_AT_ONCE = 2  # as in a flow
LATE_IMPORTS = {"prepare": "picmill.web.fetching", "copies": "picmill.dataset.copies.pairs"}

if __name__ == "__main__":
    project, version = registered(sys.argv[1], None)
    build = Build(project, version)
    preparer(build.recipe)
    for module in ("cv2", "pyarrow.parquet", LATE_IMPORTS[sys.argv[2]]):
        import_module(module)
    start = time.perf_counter()
    build.list_sources()
    pictures = sum(fetch_lane(project, lane, build.recipe)[1] for lane in build.lanes())
    with ThreadPoolExecutor(BATCHES_AT_ONCE) as pool:
        pictures += sum(pool.map(lambda batch: prepare_batch(project, batch, build.recipe), build.unprepared()))
        if sys.argv[2] == "copies":
            list(pool.map(lambda batch: sign_batch(project.ledger(build.signatures), batch), build.unsigned()))
            build.relate()
    print(json.dumps({"seconds": time.perf_counter() - start, "pictures": pictures}))
