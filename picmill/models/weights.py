"""Pretrained weights from the Hugging Face Hub. Imports no Keras, so that a missing file is reported at once."""

from pathlib import Path

from picmill.errors import RunError, UserError
from picmill.models import catalog


def fetch(network: str, file: str) -> Path:
    """A file of a network whose source is `hf://`. One that is cached is used without asking the Hub."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    repository = catalog.backbone(network).source.removeprefix("hf://")
    try:
        cached = try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))
    except errors.HFValidationError:
        raise UserError(f"model.network: {network} is not of the form hf://ORG/NAME.") from None
    except Exception as error:  # The Hub's client lets its HTTP library's errors through, besides its own.
        if network not in catalog.BACKBONES and isinstance(error, errors.RepositoryNotFoundError):
            raise UserError(f"model.network: the Hugging Face Hub has no public model {repository}.") from None
        raise unavailable(network, error) from error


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
    elif catalog.backbone(network).source.startswith("hf://"):
        # Other repositories may hold their weights under other names; keras-hub finds those.
        for file in ("config.json", "model.safetensors")[: 2 if network in catalog.BACKBONES else 1]:
            fetch(network, file)
