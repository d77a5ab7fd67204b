"""The `model` section of a recipe."""

from typing import Literal

from pydantic import Field, field_validator

from picmill.recipe.base import Location, Section

Task = Literal["classify", "glyphs"]
Method = Literal["frozen", "finetune", "scratch"]
Optimizer = Literal["muon", "adam", "sgd", "rmsprop"]
Schedule = Literal["cosine", "constant", "inverse"]


class Augment(Section):
    """Random changes to each training picture. What is left out is not applied."""

    flip: bool = False
    """Mirror half of the pictures."""
    shift: float = Field(0, ge=0, le=0.5)
    """The largest move, as a share of the side."""
    zoom: float = Field(0, ge=0, le=0.5)
    """The largest change of scale, in or out."""
    rotate: float = Field(0, ge=0, le=180)
    """The largest turn, in degrees."""
    shear: float = Field(0, ge=0, le=45)
    """The largest slant, in degrees."""
    light: float = Field(0, ge=0, le=1)
    """The largest change of contrast and brightness."""
    erase: float = Field(0, ge=0, le=1)
    """The share of pictures in which a rectangle is greyed out."""
    mixup: float = Field(0, ge=0, le=1)
    """The share of pictures that are blended with another, labels included."""


class Model(Section):
    """A preset chooses everything from the data and the hardware; each other setting overrides one choice."""

    preset: Literal["fast", "balanced", "best"] = "balanced"
    """How to trade time for accuracy."""
    task: Task = "classify"
    """`classify` names a picture's class; `glyphs` draws a clean glyph for a handwritten character."""
    ordered: list[str] = []
    """The classes in their order, such as ages from young to old. Adds one-off accuracy to the report."""
    cross_validate: bool = False
    """Also score the model over each of the folds that came with the data."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Fixes the first weights, the order of pictures and their augmentation."""
    time_limit: float | None = Field(None, gt=0)
    """Seconds after which a network's training stops and keeps its best weights so far."""
    method: Method | None = None
    """`frozen` fits a head on a pretrained network's features, `finetune` trains all of it, `scratch` starts anew."""
    network: str | None = None
    """A name from the table in docs/models.md, `hf://ORG/NAME`, or `keras-hub:PRESET`."""
    size: int | None = Field(None, ge=16, le=1024)
    """The side, in pixels, of the square that the network sees."""
    epochs: int | None = Field(None, ge=1, le=100_000)
    """Passes over the training split."""
    batch: int | None = Field(None, ge=2, le=65_536)
    """Pictures in each training step, over all GPUs."""
    optimizer: Optimizer | None = None
    """`adam` has decoupled weight decay and `sgd` Nesterov momentum; `muon` converges in the fewest epochs."""
    learning_rate: float | None = Field(None, gt=0, le=10)
    """The highest learning rate."""
    schedule: Schedule | None = None
    """`cosine` warms up and then decays; `inverse` divides the rate by 1 + steps / 1,000,000."""
    weight_decay: float | None = Field(None, ge=0, le=10)
    """Each step shrinks the kernels by this share of the learning rate."""
    label_smoothing: float | None = Field(None, ge=0, lt=1)
    """The share of each label that is spread over all classes."""
    patience: int | None = Field(None, ge=0)
    """Stop after this many epochs with no gain on validation data. 0 never stops early and keeps the last weights."""
    augment: Augment | None = None
    """Replaces the preset's augmentation; `{}` turns it off."""
    class_weights: bool = False
    """Make every class count the same in training, however few pictures it has."""
    font: Location | None = None
    """For glyphs: the font file to draw them from. Without this or `glyphs`, Pillow's default font."""
    glyphs: Location | None = None
    """For glyphs: a folder with a picture named after each class, such as `7.png`."""

    @field_validator("ordered")
    @classmethod
    def _each_once(cls, names: list[str]) -> list[str]:
        if len(set(names)) < len(names):
            raise ValueError("a class is listed twice")
        return names
