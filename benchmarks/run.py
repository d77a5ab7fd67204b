"""picmill beside its peers, as whole commands from empty stores, with weights cached on both sides.

    python -m benchmarks.run --data FOLDER [JOB ...]

Each row is printed as soon as it is known, and appended to the results file. Peers are installed on first use.
"""

import argparse
import os
import platform
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import scale, serving, stack, stages, training
from benchmarks.bench import Bench
from benchmarks.measuring import Failed, Table
from picmill.core.machine import cache_folder, cores

JOBS = {
    "balanced": training.balanced,
    "fast": training.fast,
    "no-bfloat16": training.no_bfloat16,
    "predict": training.predict,
    "call": serving.call,
    "serve": serving.serve,
    "serve-fastai": serving.serve_fastai,
    "fetch": stages.fetch,
    "faces": stages.faces,
    "copies": stages.copies,
    "retrain": stack.retrain,
    "routes": stack.routes,
    "scale": scale.scale,
    "autogluon": training.autogluon,
}
ON_REQUEST = {"scale-report": scale.scale_report}


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _options() -> dict:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"{', '.join(JOBS)} (the default); scale-report also trains at scale")
    add("--data", type=_path, default=os.environ.get("PICMILL_BENCH_DATA"), help="the sample sets' folder")
    add(
        "--photos",
        type=lambda text: text.split(","),
        default="car_damage,utk_ages:400",
        help="sets to train on, as SET or SET:COUNT; all but the fastai rows use the first (%(default)s)",
    )
    add("--peers", type=_path, default=cache_folder("peers"), help="the peers' environments (%(default)s)")
    add("--autogluon-seconds", type=int, default=900, help="AutoGluon's time limit (%(default)s)")
    add("--sizes", type=lambda text: [*map(int, text.split(","))], default="10000,100000", help="for scale")
    add("--limit", type=int, help="about this many pictures in every job: checks the harness, measures nothing")
    add("--reuse-peers", action="store_true", help="take a peer's last timing of the same job, and mark the row")
    add("--results", type=_path, default=cache_folder("bench") / "results.md", help="appended to (%(default)s)")
    options = vars(parser.parse_args())
    if unknown := set(options["jobs"]) - {*JOBS, *ON_REQUEST}:
        parser.error(f"there is no job {', '.join(sorted(unknown))}")
    return options


def main() -> int:
    options = _options()
    jobs, table, failures = options.pop("jobs") or list(JOBS), Table(options.pop("results")), 0
    table.say(
        f"\n{time.strftime('%F %R')}, {cores()} cores, {platform.machine()}, load {os.getloadavg()[0]:.1f}: "
        f"`python -m benchmarks.run {' '.join(sys.argv[1:])}`"
    )
    with tempfile.TemporaryDirectory(prefix="picmill-bench-") as work:
        bench = Bench(**options, table=table, work=Path(work))
        for job in jobs:
            try:
                (JOBS | ON_REQUEST)[job](bench)
            except Failed as error:
                failures += 1
                print(f"The job {job} failed. {error}", file=sys.stderr, flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
