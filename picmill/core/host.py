"""The program that picmill runs in. What picmill sets for the whole process, it sets only while it works."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import wraps

UNTRACKED = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
# Libraries set these as they are imported, and count on them while they work.
_GUARDS = {
    "KMP_DUPLICATE_LIB_OK": "True",
    "KMP_INIT_AT_FORK": "FALSE",
    "TPU_SKIP_MDS_QUERY": "1",
    "HDF5_PLUGIN_PATH": "disable",
}
UNHEARD = logging.NullHandler()

log = logging.getLogger("picmill")


def shared(change: Callable[[ExitStack], None]) -> Callable[[], AbstractContextManager[None]]:
    """A change that the first to enter makes and the last to leave undoes, so that calls can nest and overlap."""
    lock, undo, users = threading.Lock(), ExitStack(), 0

    @wraps(change)  # Dask pickles it by name
    @contextmanager
    def during() -> Iterator[None]:
        nonlocal users
        try:
            with lock:
                users += 1
                if users == 1:
                    change(undo)
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    undo.close()

    return during


@contextmanager
def variables(values: dict[str, str], also_restore: Sequence[str] = ()) -> Iterator[None]:
    """Sets environment variables, and puts them back afterwards. Only these: another thread may be changing others."""
    names = {*values, *also_restore}
    before = {name: os.environ[name] for name in names if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in names - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


def add_handler(undo: ExitStack, logger: logging.Logger, handler: logging.Handler, propagate: bool = True) -> None:
    undo.callback(logger.removeHandler, handler)
    undo.callback(setattr, logger, "propagate", logger.propagate)
    logger.addHandler(handler)
    logger.propagate &= propagate


def has_own_handler(logger: logging.Logger) -> bool:
    """Whether the program listens there. Prefect's handlers come unasked."""
    return any(not type(each).__module__.startswith("prefect.") and each is not UNHEARD for each in logger.handlers)


@shared
def working(undo: ExitStack) -> None:
    """No telemetry, no complaints from libraries, and picmill's messages from INFO up unless the program has chosen."""
    undo.enter_context(variables(UNTRACKED | {name: os.environ.get(name, value) for name, value in _GUARDS.items()}))
    undo.enter_context(warnings.catch_warnings())
    # Pillow warns of large pictures, which have their own limit here, and of odd metadata, which is thrown away.
    # Beautiful Soup warns, in its caller's name or its own, of pages that do not look like HTML.
    warnings.filterwarnings("ignore", module=r"PIL\.|bs4|picmill\.sources\.")
    warnings.filterwarnings("ignore", "Your input ran out of data")  # an epoch is meant to end with its generator
    if UNHEARD not in logging.root.handlers:  # with no handler, libraries print their logs, or install one for good
        add_handler(undo, logging.root, UNHEARD)
    if not log.level and logging.root.level == logging.WARNING and not has_own_handler(logging.root):
        undo.callback(log.setLevel, logging.NOTSET)
        log.setLevel(logging.INFO)


@shared
def one_opencv_thread(undo: ExitStack) -> None:
    """Pictures are handled in parallel, which is faster than dividing each among the cores."""
    if cv2 := sys.modules.get("cv2"):  # work on pictures has imported it by now, and other work does not wait for it
        undo.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
