"""A trained model as a file for other programs. Nothing is written that was not loaded and compared first."""

import importlib.util
import io
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from picmill.core.errors import RunError, UserError
from picmill.models.export.packing import ABOUT, unpack
from picmill.models.predictor import Predictor
from picmill.models.runtime.frameworks import in_tensorflow_process

_NEEDS = {".keras": (), ".onnx": ("tf2onnx", "onnxruntime"), ".tflite": ("ai_edge_litert",), "": ()}
_TOLERANCE = 2e-3


def export_model(folder: Path, target: Path, samples: Sequence[bytes]) -> float:
    """Returns the largest difference between the export's outputs and the model's, on the samples."""
    _check(target)
    predictor = Predictor(folder)
    pictures = list(samples) or [_gradient()]
    expected = predictor.predict(pictures).exported
    inputs = [predictor.target.read_exactly(picture) for picture in pictures]
    if target.suffix.lower() in (".keras", "") and predictor.target.resizes:
        # These formats resize pictures themselves, so that is checked too.
        inputs = [np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"), np.float32) for picture in pictures]
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".picmill-", dir=target.parent) as name:
            scratch = Path(name)
            made = scratch / f"model{target.suffix.lower()}"
            np.savez(scratch / "inputs.npz", *inputs)
            in_tensorflow_process("picmill.models.export.formats", str(folder), str(made))
            difference = float(np.abs(np.load(scratch / "outputs.npy") - expected).max())
            if made.suffix == ".onnx":  # which picmill itself runs in another way than other programs do
                (scratch / "unpacked").mkdir()
                unpack(made, scratch / "unpacked")
                again = Predictor(scratch / "unpacked").predict(pictures).exported
                difference = float(np.max([difference, np.abs(again - expected).max()]))
            if not difference <= _TOLERANCE:
                raise RunError(
                    f"The export's outputs differ from the model's by {difference:.2g}, so {target} was not written. "
                    "Try another format."
                )
            if target.is_dir():
                target.rename(scratch / "replaced")
            shutil.move(made, target)
    except OSError as error:
        raise UserError(f"Cannot write {target}: {error.strerror}. Choose another place.") from None
    return difference


def _check(target: Path) -> None:
    suffix = target.suffix.lower()
    if suffix not in _NEEDS:
        raise UserError(
            f"{target.name}: picmill cannot export {suffix} files. "
            "End the name in .keras, .onnx or .tflite, or give it no suffix for a SavedModel folder."
        )
    if not all(importlib.util.find_spec(package) for package in _NEEDS[suffix]):
        raise UserError(f"Exporting {suffix} needs more packages. Install picmill with its `export` extra.")
    if suffix:
        replaceable = not target.is_dir()
    else:
        earlier_export = (target / "assets.extra" / ABOUT).exists()
        replaceable = not target.exists() or (target.is_dir() and (earlier_export or not any(target.iterdir())))
    if not replaceable:
        raise UserError(f"{target} exists and is not an earlier export. Choose another name.")


def _gradient() -> bytes:
    file = io.BytesIO()
    Image.radial_gradient("L").save(file, "PNG")
    return file.getvalue()
