"""picmill: from pictures on the web or a disk to a Keras model and a score that can be trusted.

Each command is also a function here, such as `picmill.run("photos")`. See docs/python.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from picmill.core.errors import PicmillError, RunError, UserError

__all__ = ["PicmillError", "RunError", "UserError"]
__all__ += ["export_dataset", "export_model", "find_report", "items", "load", "predict", "status"]
__all__ += ["apply_review", "copy", "forget", "gc", "promote", "review", "verify"]
__all__ += ["build", "compare", "dry_run", "evaluate", "init", "run", "run_demo"]
__all__ += ["serve"]

if TYPE_CHECKING:
    from picmill.api.changes import apply_review, copy, forget, gc, promote, review, verify
    from picmill.api.queries import export_dataset, export_model, find_report, items, load, predict, status
    from picmill.api.runs import build, compare, dry_run, evaluate, init, run, run_demo
    from picmill.api.serving import serve
else:

    def __getattr__(name: str) -> Any:
        """An operation is loaded on first use, so that `import picmill` costs nothing."""
        if name not in __all__:
            raise AttributeError(f"module 'picmill' has no attribute {name!r}")
        from picmill.api.reporting import reported, reporting

        with reporting():
            homes = ("serving",) if name == "serve" else ("queries", "changes", "runs")  # light first
            modules = (import_module(f"picmill.api.{each}") for each in homes)
            operation = next(getattr(module, name) for module in modules if hasattr(module, name))
        return globals().setdefault(name, reported(operation))
