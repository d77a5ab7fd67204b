"""The face detectors. Each takes a picture already reduced for searching, and is for one thread only."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from picmill.core.errors import RunError, UserError
from picmill.core.hashing import sha256
from picmill.images.decode import as_grey
from picmill.images.opencv import cv2, overwritten
from picmill.recipe.pictures import Faces

YUNET_REPOSITORY = "opencv/face_detection_yunet"
YUNET_FILE = "face_detection_yunet_2023mar.onnx"
YUNET_REVISION = "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310"
YUNET_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"

_REMEDY = (
    f"Get {YUNET_FILE} from https://huggingface.co/{YUNET_REPOSITORY} and set PICMILL_FACE_MODEL to its path, "
    "or put `faces: {detector: haar}` in the recipe."
)
_STRIDE = 32  # YuNet's coarsest grid

# OpenCV 5 warns about a setting of its own each time that YuNet is loaded.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)


@dataclass(frozen=True)
class Face:
    x: float
    y: float
    width: float
    height: float
    tilt: float  # of the line through the eyes, in radians clockwise

    def scaled(self, factor: float) -> "Face":
        return Face(self.x * factor, self.y * factor, self.width * factor, self.height * factor, self.tilt)


def yunet_model() -> bytes:
    """The checked weights, from PICMILL_FACE_MODEL or else from Hugging Face's cache or site."""
    if given := os.environ.get("PICMILL_FACE_MODEL"):
        try:
            model = Path(given).expanduser().read_bytes()
        except OSError as error:
            raise UserError(
                f"PICMILL_FACE_MODEL names {given}, which cannot be read: {error.strerror}. {_REMEDY}"
            ) from None
        if sha256(model) != YUNET_SHA256:
            raise UserError(f"PICMILL_FACE_MODEL names {given}, whose checksum is not YuNet's. {_REMEDY}")
        return model
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    for again in (False, True):  # the hub client trusts its cache, even if the file there has been emptied
        try:
            path = huggingface_hub.hf_hub_download(
                YUNET_REPOSITORY, YUNET_FILE, revision=YUNET_REVISION, force_download=again
            )
        except Exception as error:  # the hub client passes on the errors of whichever HTTP library it uses
            raise RunError(
                f"The YuNet face detector could not be downloaded ({type(error).__name__}). {_REMEDY}"
            ) from error
        model = Path(path).read_bytes()
        if sha256(model) == YUNET_SHA256:
            return model
    raise RunError(f"The downloaded face detector {path} has the wrong checksum. {_REMEDY}")


class YuNet:
    def __init__(self, settings: Faces, model: bytes) -> None:
        self._network = cv2.FaceDetectorYN.create(
            "onnx", np.frombuffer(model, np.uint8), np.empty(0, np.uint8), (_STRIDE, _STRIDE), settings.confidence
        )

    def detect(self, pixels: np.ndarray) -> list[Face]:
        below, right = (-side % _STRIDE for side in pixels.shape[:2])
        bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.ndim == 3 else cv2.COLOR_GRAY2BGR)
        padded = cv2.copyMakeBorder(bgr, 0, below, 0, right, cv2.BORDER_CONSTANT)
        self._network.setInputSize(padded.shape[1::-1])
        _, rows = self._network.detect(padded)
        found = [] if rows is None else rows.tolist()
        return [Face(x, y, w, h, math.atan2(y2 - y1, x2 - x1)) for x, y, w, h, x1, y1, x2, y2, *_ in found]


class Haar:
    def __init__(self, settings: Faces) -> None:
        self._settings = settings
        self._faces = _cascade("frontalface_alt2")
        self._eyes = _cascade("eye") if settings.align else None

    def detect(self, pixels: np.ndarray) -> list[Face]:
        grey = as_grey(pixels)
        boxes = self._faces.detectMultiScale(grey, scaleFactor=1.1, minNeighbors=self._settings.neighbours)
        return [Face(x, y, w, h, self._tilt(grey[y : y + h, x : x + w])) for x, y, w, h in np.array(boxes).tolist()]

    def _tilt(self, face: np.ndarray) -> float:
        """Level, unless an eye is found in each half of the upper face."""
        if self._eyes is None:
            return 0.0
        upper = cv2.resize(face, (160, 160))[16:96]
        eyes = sorted((x + w / 2, y + h / 2) for x, y, w, h in self._eyes.detectMultiScale(upper, minSize=(24, 24)))
        if len(eyes) != 2 or not eyes[0][0] < 70 < 90 < eyes[1][0]:
            return 0.0
        return math.atan2(eyes[1][1] - eyes[0][1], eyes[1][0] - eyes[0][0])


def _cascade(name: str) -> "cv2.CascadeClassifier":
    file = Path(cv2.__file__).parent / "data" / f"haarcascade_{name}.xml"
    if not hasattr(cv2, "CascadeClassifier") or not file.is_file():
        raise overwritten("has no Haar cascades")
    return cv2.CascadeClassifier(str(file))
