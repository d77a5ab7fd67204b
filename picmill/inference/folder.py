"""A whole model's folder: the trained files, and how a picture is prepared for them."""

from pathlib import Path

from pydantic import BaseModel

from picmill.images.prepare import Preparer
from picmill.recipe.pictures import Faces, Pictures

_ABOUT = "about.json"
_DETECTOR = "yunet.onnx"


class About(BaseModel, frozen=True):
    name: str
    version: str
    pictures: Pictures
    faces: Faces | None
    warning: str | None = None  # goes with every answer

    def write(self, folder: Path) -> None:
        (folder / _ABOUT).write_bytes(self.model_dump_json().encode())
        if self.faces and self.faces.detector == "yunet":
            from picmill.images.detectors import yunet_model

            (folder / _DETECTOR).write_bytes(yunet_model())

    @classmethod
    def read(cls, folder: Path) -> "About":
        return cls.model_validate_json((folder / _ABOUT).read_bytes())

    def preparer(self, folder: Path) -> Preparer:
        detector = folder / _DETECTOR
        return Preparer(self.pictures, self.faces, detector.read_bytes() if detector.exists() else None)
