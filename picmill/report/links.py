"""Links to a model's full report, which open with no sign-in and expire."""

import hmac
import json
import os
import time
from collections.abc import Mapping
from urllib.parse import urlencode

from picmill.services.discovery import running_stack
from picmill.store.project import Project

PATH = "/picmill/report"
STACK_SECONDS = 30 * 24 * 3600
PRESIGNED_SECONDS = 7 * 24 * 3600  # the most that S3 allows
SIGNED = ("store", "project", "model", "expires")


def report_link(project: Project, version: str) -> str | None:
    """A link that the stack serves, else one presigned by S3. None if there is no report, or nothing to serve it."""
    model = project.scored(version)
    if not model.report:
        return None
    stack, store = running_stack(), project.store
    in_stacks_bucket = bool(store.access and store.access.file)
    # The readers of another Prefect server may be on other machines, which cannot reach the stack.
    if stack and (in_stacks_bucket or os.environ.get("PREFECT_API_URL") in (None, "", stack["PREFECT_API_URL"])):
        expires = str(int(time.time()) + STACK_SECONDS)
        query = dict(zip(SIGNED, (store.url, project.name, version, expires), strict=True))
        query["signature"] = _signature(query, stack["PREFECT_API_AUTH_STRING"])
        return f"{stack['PREFECT_API_URL'].removesuffix('/api')}{PATH}?{urlencode(query)}"
    # A stopped stack's MinIO ends with the command.
    return None if in_stacks_bucket else store.page_link(project.key(model.report), PRESIGNED_SECONDS)


def is_valid(query: Mapping[str, str], password: str) -> bool:
    signed = hmac.compare_digest(query.get("signature", "").encode(), _signature(query, password).encode())
    return signed and int(query["expires"]) > time.time()


def _signature(query: Mapping[str, str], password: str) -> str:
    message = json.dumps([PATH, *(query.get(name) for name in SIGNED)])
    return hmac.new(password.encode(), message.encode(), "sha256").hexdigest()
