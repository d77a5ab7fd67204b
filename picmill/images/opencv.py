"""OpenCV, checked as it is imported. Its four wheels share one folder, so each overwrites whichever came before."""

import re
from importlib import metadata

from picmill.core.errors import UserError
from picmill.core.host import variables

PACKAGE = "opencv-contrib-python-headless"
_OLDEST = (5, 1)


def overwritten(symptom: str) -> UserError:
    names = {found.name or "" for found in metadata.distributions()}
    others = sorted(name for name in names if re.fullmatch("opencv(-contrib)?-python.*", name) and name != PACKAGE)
    cause = f"{' and '.join(others)} overwrote" if others else "Installing or removing another OpenCV package damages"
    return UserError(
        f"OpenCV {symptom}. {cause} the files of {PACKAGE}, which picmill needs. "
        f"Run `pip uninstall {' '.join([*others, PACKAGE])}`, then `pip install {PACKAGE}`."
    )


try:
    with variables({}, also_restore=["LD_LIBRARY_PATH"]):
        import cv2
except Exception as error:  # a mixture of two versions' files fails in many ways
    raise overwritten(f"cannot be imported ({str(error).strip()[:200]})") from error

# Removing one of two wheels leaves a folder that imports as an empty package.
if not hasattr(cv2, "__version__"):
    raise overwritten("has lost its files")
if tuple(map(int, re.findall(r"\d+", cv2.__version__)[:2])) < _OLDEST:
    raise overwritten(f"is version {cv2.__version__}, which is too old")
