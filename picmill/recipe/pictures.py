"""How pictures are stored, cropped to faces and compared."""

from typing import Literal

from pydantic import Field

from picmill.recipe.base import Section


class Pictures(Section):
    """How whole pictures are stored for the models."""

    size: int = Field(256, ge=16, le=4096)
    """Pixels on the short side. Larger pictures are reduced to it; smaller ones are never enlarged."""
    min_size: int = Field(16, ge=1)
    """A picture with fewer pixels on its short side is dropped as too small."""


class Faces(Section):
    """Crop each picture to a face."""

    detector: Literal["yunet", "haar"] = "yunet"
    """`yunet` finds far more faces, and is downloaded once. `haar` is OpenCV's `frontalface_alt2` cascade."""
    keep: Literal["one", "largest", "all"] = "one"
    """`one` drops photos with several faces, `largest` takes the largest face, `all` makes a picture of each."""
    min_size: int = Field(20, ge=1)
    """Faces whose box is shorter than this on its long side, in pixels of the original, are not counted."""
    margin: float = Field(0.2, ge=0, le=2)
    """Room added on each side of the face, as a share of its size."""
    size: int = Field(224, ge=16, le=4096)
    """Pixels on each side of the square crop."""
    align: bool = False
    """Turn each crop so that the eyes are level."""
    search_size: int = Field(416, ge=64, le=4096)
    """Faces are sought in a copy with at most this many pixels on its long side. Raise it to find smaller faces."""
    confidence: float = Field(0.7, gt=0, lt=1)
    """The least score that YuNet must give a face."""
    neighbours: int = Field(3, ge=1)
    """The least number of overlapping detections that Haar must have of a face."""


class Copies(Section):
    """How copies are found. Files with the same bytes or the same pixels are always copies."""

    near: bool = True
    """Also find edited copies: resized, recompressed, cropped, mirrored, turned, stretched, captioned or recoloured."""
