"""picmill: from pictures on the web or a disk to a Keras model and a score that can be trusted.

Each command is also a function here, such as `picmill.run("photos")`. See docs/python.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from picmill.core.errors import PicmillError, RunError, UserError

if TYPE_CHECKING:
    from picmill.api.changes import apply_review, copy, forget, gc, promote, review, verify  # noqa: F401
    from picmill.api.queries import export_dataset, export_model, find_report, items, predict, status  # noqa: F401
    from picmill.api.runs import build, compare, dry_run, init, run, run_demo  # noqa: F401

# Loaded on first use, so that `import picmill` costs nothing.
_MODULES = {
    **dict.fromkeys(("export_dataset", "export_model", "find_report", "items", "predict", "status"), "queries"),
    **dict.fromkeys(("apply_review", "copy", "forget", "gc", "promote", "review", "verify"), "changes"),
    **dict.fromkeys(("build", "compare", "dry_run", "init", "run", "run_demo"), "runs"),
}

__all__ = ["PicmillError", "RunError", "UserError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'picmill' has no attribute {name!r}")
    return getattr(import_module(f"picmill.api.{_MODULES[name]}"), name)
