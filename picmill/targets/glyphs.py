"""Handwriting in, a clean glyph out. A drawing's class is that of the glyph nearest to it."""

import io
import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from picmill.core.errors import UserError
from picmill.core.files import data_address
from picmill.core.hashing import fingerprint, sha256
from picmill.images.arrays import Still, opened
from picmill.images.handwriting import border, normalised
from picmill.recipe.model import Model
from picmill.targets.calibration import softmax
from picmill.targets.classes import Classes, Outputs, Writer

log = logging.getLogger(__name__)

SIDE = 28
_ORIGINAL = "original-handwriting"  # it ends in a plain linear layer, and learns by squared error
# Divides squared distances to the glyphs, as a share of the mean distance between two glyphs, to make logits of them.
_SPREAD = 0.1
_SHEET_PICTURES, _SHEET_COLUMNS, _SHEET_CELL = 60, 10, 56


class Glyphs(Classes):
    references: np.ndarray  # uint8[classes, side, side], light on dark
    networks = ("small-cnn", "wide-cnn", _ORIGINAL)
    training = {"size": SIDE, "channels": 1, "label_smoothing": 0, "views": 1}
    characters, resizes = True, False
    verb, score_name = "draw glyphs", "right glyph"
    figures = {"mse": ("Mean squared error", "drawn against true glyph")}

    @staticmethod
    def check(settings: Model, network: str) -> None:
        if settings.task != "glyphs" and (settings.font or settings.glyphs or network == _ORIGINAL):
            raise UserError(f"model.font, model.glyphs and {_ORIGINAL} are for drawing glyphs. Set `task: glyphs`.")
        if settings.font and settings.glyphs:
            raise UserError("model.font and model.glyphs both give the glyphs. Keep one.")

    @staticmethod
    def references_for(settings: Model, classes: Sequence[str]) -> np.ndarray:
        side = settings.size or SIDE
        if settings.glyphs:
            targets = _from_folder(Path(settings.glyphs), classes, side)
        else:
            targets = [_rendered(settings.font, name, side) for name in classes]
        seen: dict[bytes, str] = {}
        for name, target in zip(classes, targets, strict=True):
            if not target.any():
                raise UserError(f"The glyph for {name!r} is blank. Give model.font or model.glyphs that has it.")
            if (other := seen.setdefault(target.tobytes(), name)) != name:
                raise UserError(
                    f"{other!r} and {name!r} have the same glyph. Give model.font or model.glyphs with both."
                )
        return np.stack(targets)

    @staticmethod
    def source_of_references(settings: Model) -> str:
        if settings.font and Path(settings.font).is_file():
            return sha256(Path(settings.font).read_bytes())[:16]
        if settings.glyphs and Path(settings.glyphs).is_dir():
            files = sorted(file for file in Path(settings.glyphs).iterdir() if file.is_file())
            return fingerprint([(file.name, sha256(file.read_bytes())) for file in files])
        return ""

    @cached_property
    def _ink(self) -> np.ndarray:
        """A row for each glyph, from 0 to 1."""
        return self.references.reshape(len(self.references), -1).astype(np.float32) / 255

    @cached_property
    def _apart(self) -> float:
        return max(1e-3, 2 * float(self._ink.var(axis=0).sum()))

    def read(self, picture: Still) -> np.ndarray:
        return normalised(picture, self.size)

    def read_exactly(self, picture: Still) -> np.ndarray:
        return np.repeat(self.read(picture), 3, axis=-1).astype(np.float32)

    def head(self, features: Any, classes: int, initializer: str) -> Any:
        from keras import layers

        activation = None if self.network == _ORIGINAL else "sigmoid"
        ink = layers.Dense(self._ink.shape[1], activation, dtype="float32", name="head")(features)
        return layers.Reshape(self.references.shape[1:], dtype="float32")(ink)

    def ending(self, outputs: Any, temperature: float) -> Any:
        from keras import layers

        return layers.ReLU(max_value=1.0)(outputs)

    def logits(self, outputs: Any) -> Any:
        from keras import ops

        products = ops.matmul(ops.reshape(outputs, (-1, self._ink.shape[1])), self._ink.T)
        return (2 * products - np.square(self._ink).sum(axis=1)) / (_SPREAD * self._apart)

    def loss(self, labels: Any, outputs: Any) -> Any:
        from keras import ops

        drawn, right = ops.reshape(outputs, (-1, self._ink.shape[1])), ops.matmul(labels, self._ink)
        if self.network == _ORIGINAL:
            return ops.sum(ops.square(drawn - right), axis=1)
        return super().loss(labels, outputs) + ops.sum(ops.binary_crossentropy(right, drawn), axis=1) / self._apart

    def scores(self, outputs: np.ndarray, ended: bool = False) -> np.ndarray:
        """Minus the squared distance from each drawing to each glyph, up to a constant for each drawing."""
        return 2 * outputs.reshape(-1, self._ink.shape[1]).clip(0, 1) @ self._ink.T - np.square(self._ink).sum(axis=1)

    def outputs(self, exported: np.ndarray, temperature: float) -> Outputs:
        return Outputs(softmax(self.scores(exported) / temperature), exported)

    def metrics(self, outputs: Outputs, truth: np.ndarray) -> dict[str, float]:
        return {"mse": float(np.mean((outputs.exported.reshape(len(truth), -1) - self._ink[truth]) ** 2))}

    def sheet(self, pictures: Sequence[Still], exported: np.ndarray) -> bytes:
        data = io.BytesIO()
        _sheet(pictures[:_SHEET_PICTURES], exported[:_SHEET_PICTURES]).save(data, "PNG")
        return data.getvalue()

    @contextmanager
    def writing(self, folder: Path | None) -> Iterator[Writer]:
        """Writes each drawing, dark on light, and a before-and-after sheet of the first of them."""
        names, shown = set[str](), list[tuple[Still, np.ndarray]]()

        def write(source: str, picture: Still, drawing: np.ndarray) -> dict[str, Any]:
            file = io.BytesIO()
            Image.fromarray(np.round(255 * (1 - drawing.clip(0, 1))).astype(np.uint8)).save(file, "PNG")
            if folder is None:
                return {"glyph": data_address(file.getvalue(), "image/png")}
            stem = re.sub(r"[^\w.-]+", "-", Path(source).stem)[:100]
            names.add(stem := f"{stem}-{len(names)}" if stem in names else stem)
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / f"{stem}.glyph.png"
            path.write_bytes(file.getvalue())
            if len(shown) < _SHEET_PICTURES:
                shown.append((picture, drawing))
            return {"glyph": str(path)}

        yield write
        if folder and shown:
            pictures, drawings = zip(*shown, strict=True)
            _sheet(pictures, np.array(drawings)).save(folder / "before-and-after.png")
            log.info("The glyphs and before-and-after.png are in %s.", folder)


def _rendered(file: str | None, text: str, side: int) -> np.ndarray:
    try:
        font = ImageFont.truetype(io.BytesIO(Path(file).read_bytes()), side) if file else ImageFont.load_default(side)
    except OSError as error:
        raise UserError(f"model.font: cannot read {file} as a font ({error}). Give a .ttf or .otf file.") from None

    def draw(text: str) -> Image.Image:
        left, top, right, bottom = font.getbbox(text)
        extent = int(max(side, right - left + 2, bottom - top + 2))
        canvas = Image.new("L", (extent, extent))
        ImageDraw.Draw(canvas).text(((extent - right - left) // 2, (extent - bottom - top) // 2), text, 255, font)
        return canvas.resize((side, side), Image.Resampling.LANCZOS)

    glyph = np.asarray(draw(text))
    # No font has this code point, so it shows what the font draws for a character that it lacks.
    if np.array_equal(glyph, np.asarray(draw("\U0010ffff"))):
        raise UserError(f"The font has no glyph for {text!r}. Set model.font to one that has, or use model.glyphs.")
    return glyph


def _from_folder(folder: Path, classes: Sequence[str], side: int) -> list[np.ndarray]:
    if not folder.is_dir():
        raise UserError(f"model.glyphs: {folder} is not a folder.")
    suffixes = Image.registered_extensions()
    pictures = (file for file in sorted(folder.iterdir()) if file.suffix.lower() in suffixes)
    files = {unicodedata.normalize("NFC", file.stem): file for file in pictures}
    if missing := [name for name in classes if name not in files]:
        raise UserError(f"model.glyphs: {folder} has no picture for {', '.join(missing)}. Add {missing[0]}.png.")
    targets = []
    for name in classes:
        try:
            with Image.open(files[name]) as image:
                ink = _ink_of_glyph(image)
        except OSError as error:
            raise UserError(f"model.glyphs: cannot read {files[name]} ({error}). Replace it.") from None
        targets.append(np.asarray(ImageOps.pad(ink, (side, side), Image.Resampling.LANCZOS)))
    return targets


def _ink_of_glyph(image: Image.Image) -> Image.Image:
    opacity = image.convert("RGBA").getchannel("A")
    if np.median(border(np.asarray(opacity))) == 0:
        return opacity
    grey = image.convert("L")
    return ImageOps.invert(grey) if np.median(border(np.asarray(grey))) > 127 else grey


def _sheet(inputs: Sequence[Still], drawings: np.ndarray) -> Image.Image:
    """Rows of pictures, each above what the model drew for it."""
    pitch = _SHEET_CELL + 4
    columns, rows = max(1, min(len(inputs), _SHEET_COLUMNS)), max(1, -(-len(inputs) // _SHEET_COLUMNS))
    page = Image.new("L", (columns * pitch + 4, rows * (2 * pitch + 8) - 4), 160)
    for index, (picture, drawing) in enumerate(zip(inputs, drawings, strict=True)):
        before = opened(picture).convert("L")
        after = Image.fromarray(np.round(np.clip(drawing, 0, 1) * 255).astype(np.uint8))
        for level, image in enumerate((before, after)):
            cell = ImageOps.pad(image, (_SHEET_CELL, _SHEET_CELL), color=160)
            page.paste(cell, (4 + index % columns * pitch, 4 + index // columns * (2 * pitch + 8) + level * pitch))
    return page
