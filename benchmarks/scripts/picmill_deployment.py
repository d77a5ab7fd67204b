"""One run of the `run` deployment, timed by the server from the click to the end: picmill_deployment.py PROJECT."""

import json
import sys

from prefect.deployments import run_deployment

if __name__ == "__main__":
    run = run_deployment("picmill-run/run", parameters={"project": sys.argv[1]}, poll_interval=1)
    if not run.state.is_completed():
        sys.exit(run.state.message)
    print(json.dumps({"seconds": (run.end_time - run.created).total_seconds()}))
