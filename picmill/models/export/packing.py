"""An export carries the small files of its model's folder, and can be unpacked into such a folder again."""

import base64
import io
import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from picmill.core.errors import UserError
from picmill.models.card import BACKBONE, CARD, HEAD, NETWORK, ONNX, Card
from picmill.models.runtime.frameworks import start_openvino

ABOUT = "picmill.json"  # for other programs
PACKED = "picmill.zip"
SUFFIXES = (".keras", ".onnx")
_MOST_BYTES = 256 << 20  # of the packed files, and of a Keras file's settings
# What a Keras file may name. Keras would also call functions, and make layers that run code or read other files.
_MODULES = ("keras.layers", "keras.initializers", "keras.regularizers", "keras.src.ops.", "keras_hub.src.models.")
_CLASSES = ("Functional", "Sequential", "DTypePolicy", "__keras_tensor__", "__tuple__", "__slice__", "__ellipsis__")
_BARRED = ("Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "Lookup", "TextVectorization")


def packed(folder: Path, card: Card) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(CARD, card.model_copy(update={"backbone": None}).model_dump_json())
        for file in sorted(folder.iterdir()):
            if file.is_file() and file.name not in (CARD, BACKBONE, HEAD, NETWORK):
                archive.write(file, file.name)
    return data.getvalue()


def unpack(file: Path, folder: Path) -> None:
    """The network is copied before it is checked, so that what is loaded later is what was checked."""
    keras = file.suffix.lower() == ".keras"
    network = Path(shutil.copyfile(file, folder / (NETWORK if keras else ONNX)))
    try:
        entries = _entries_of_keras(network) if keras else _entries_of_onnx(network)
        if PACKED in entries:
            with zipfile.ZipFile(io.BytesIO(entries[PACKED])) as archive:
                for name, data in _members(archive, archive.namelist()).items():
                    if Path(name).name not in (NETWORK, ONNX, BACKBONE):
                        (folder / Path(name).name).write_bytes(data)
            Card.read(folder)
            return
    except _Unsafe as error:
        raise UserError(f"{file} holds a {error}, which could run code, so picmill did not load it.") from None
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, RuntimeError, OSError):
        raise UserError(f"{file} is damaged, or is not a {file.suffix} file. Copy or export it again.") from None
    if ABOUT in entries:
        raise UserError(
            f"{file} was exported by picmill 0.1.0, which left out how its pictures are cropped and cleaned. "
            f"Export the same model again with `picmill export model NAME {file.name}`."
        )
    raise UserError(f"{file} was not exported by picmill, or was saved again since. Use `picmill export model`.")


class _Unsafe(Exception):
    pass


def _members(archive: zipfile.ZipFile, names: list[str]) -> dict[str, bytes]:
    if sum(archive.getinfo(name).file_size for name in names) > _MOST_BYTES:
        raise ValueError
    return {name: archive.read(name) for name in names}


def _entries_of_keras(file: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(file) as archive:
        entries = _members(archive, ["config.json", *{ABOUT, PACKED}.intersection(archive.namelist())])
        if "model.weights.h5" not in archive.namelist() or archive.testzip():
            raise ValueError
    for module, name in _named(json.loads(entries["config.json"])):
        ours = module.startswith(_MODULES) and name[:1].isupper() and not name.endswith(_BARRED)
        if not ours and not (name in _CLASSES and module in ("", "keras", "keras.src.models.functional")):
            raise _Unsafe(f"{module}.{name}".strip(".")[:100])
    return entries


def _named(config: Any) -> Iterator[tuple[str, str]]:
    """The module and the class of everything that Keras would make."""
    if isinstance(config, dict) and "class_name" in config:
        yield str(config.get("module") or ""), str(config["class_name"])
    for value in config.values() if isinstance(config, dict) else config if isinstance(config, list) else ():
        yield from _named(value)


def _entries_of_onnx(file: Path) -> dict[str, bytes]:
    """Read in its own folder, where it finds no other file to take weights from."""
    network = start_openvino().Core().read_model(file)
    found = {
        name: network.get_rt_info(["framework", name]).astype(str)
        for name in (ABOUT, PACKED)
        if network.has_rt_info(["framework", name])
    }
    return {name: base64.b64decode(text) if name == PACKED else text.encode() for name, text in found.items()}
