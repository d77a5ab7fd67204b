"""Pretrained weights from the Hugging Face Hub. Imports no Keras, so that a missing file is reported at once."""

import json
import re
from pathlib import Path

from picmill.core.errors import RunError, UserError
from picmill.models import catalog

CONFIG = "config.json"
SAFETENSORS = "model.safetensors"


class _Absent(UserError):
    """The repository has no such file."""


def commit(network: str) -> str:
    """The commit that a network's files come from. Empty for one that is not a single repository of the Hub."""
    backbone = catalog.backbone(network)
    if not backbone.repository or re.fullmatch("[0-9a-f]{40}", backbone.revision):
        return backbone.revision
    return fetch(network, CONFIG, backbone.revision or "main").parent.name


def snapshot(network: str) -> Path:
    """A folder with the network's settings and weights, all from one commit."""
    file = fetch(network, CONFIG)
    config = json.loads(file.read_bytes())
    if network in catalog.BACKBONES:
        fetch(network, SAFETENSORS)
        return file.parent

    def optional(name: str) -> Path | None:
        try:
            return fetch(network, name, file.parent.name)
        except _Absent:
            return None

    if "registered_name" in config:
        optional("image_converter.json")
        whole, index = "model.weights.h5", "model.weights.json"
    else:
        if "model_type" in config:
            optional("preprocessor_config.json")
        whole, index = SAFETENSORS, f"{SAFETENSORS}.index.json"
    if not optional(whole):
        if not (listing := optional(index)):
            raise UserError(f"model.network: {network} has no {whole}, which keras-hub needs. Choose another.")
        places = json.loads(listing.read_bytes())["weight_map"].values()
        for shard in {name for place in places for name in ([place] if isinstance(place, str) else place)}:
            fetch(network, shard, file.parent.name)
    return file.parent


def fetch(network: str, file: str, revision: str = "") -> Path:
    """A file of a network whose source is `hf://`. One that is cached and whole is used without asking the Hub."""
    from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

    constants.HF_HUB_DISABLE_TELEMETRY = True
    repository, revision = catalog.backbone(network).repository, revision or commit(network)
    absent = _Absent(f"model.network: {network} has no {file} on the Hugging Face Hub. Check its name and revision.")
    try:
        cached = try_to_load_from_cache(repository, file, revision=revision)
        if cached is not None and not isinstance(cached, str):  # The Hub has said before that there is no such file.
            raise absent
        path = Path(cached or hf_hub_download(repository, file, revision=revision))
        if not _is_whole(path):
            path = Path(hf_hub_download(repository, file, revision=revision, force_download=True))
            if not _is_whole(path):
                raise RunError(f"The {file} of {network} arrives damaged. Try again later, or choose another network.")
        return path
    except (_Absent, RunError):
        raise
    except errors.HFValidationError:
        raise UserError(f"model.network: {network} is not of the form hf://ORG/NAME.") from None
    except Exception as error:  # The Hub's client lets its HTTP library's errors through, besides its own.
        if network not in catalog.BACKBONES:
            if isinstance(error, errors.RepositoryNotFoundError):
                raise UserError(f"model.network: the Hugging Face Hub has no public model {repository}.") from None
            # A mirror's 404 lacks the Hub's headers, and the client reports it as the cause of another error.
            causes = (error, error.__cause__)
            if any(isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code == 404 for cause in causes):
                raise absent from None
        raise unavailable(network, error) from error


def _is_whole(path: Path) -> bool:
    """The Hub's client trusts whatever is in its cache. Each of these readers notices a file that is cut short."""
    import h5py
    from safetensors import SafetensorError, safe_open

    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        else:
            with h5py.File(path) if path.suffix == ".h5" else safe_open(path, "numpy"):
                pass
    except (OSError, ValueError, SafetensorError):
        return False
    return True


def unavailable(network: str, error: Exception) -> RunError:
    source = catalog.backbone(network).source
    return RunError(
        f"The pretrained network {network} is not in the cache, and could not be downloaded from {source} "
        f"({type(error).__name__}). Check the connection and that HF_HUB_OFFLINE is not set, copy the Hugging Face "
        "cache from another machine, or train without a download by setting `model: {method: scratch}`."
    )


def ensure_fetched(network: str) -> None:
    if network in catalog.SCRATCH:
        return
    if network in catalog.ORIGINALS:
        if catalog.ORIGINALS[network]["method"] == "finetune":
            ensure_fetched("vgg16")
    elif parts := catalog.backbone(network).parts:
        for part in parts:
            ensure_fetched(part)
    elif catalog.backbone(network).repository:
        snapshot(network)
