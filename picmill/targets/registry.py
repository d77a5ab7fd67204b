"""The kinds of target, by the recipe's `model.task`."""

from picmill.targets.classes import Classes
from picmill.targets.glyphs import Glyphs

TARGETS: dict[str, type[Classes]] = {"classify": Classes, "glyphs": Glyphs}
