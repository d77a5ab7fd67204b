"""An imitation of the Hugging Face Hub on loopback, and tiny networks to put on it."""

import hashlib
import json
from contextlib import contextmanager

import numpy as np
from huggingface_hub import constants
from safetensors.numpy import save

from tests.servers import Request, Site


class Hub(Site):
    def __init__(self):
        super().__init__(fallback=self._file)
        self.commits, self.main = {}, None

    def push(self, files, commit=None):
        """A new commit of every repository. Files are bytes, or values to send as JSON."""
        self.main = commit or f"{len(self.commits) + 1:040x}"
        self.commits[self.main] = {n: f if isinstance(f, bytes) else json.dumps(f).encode() for n, f in files.items()}
        return self.main

    def _file(self, request):
        revision, _, name = request.path.partition("/resolve/")[2].partition("/")
        commit = self.main if revision == "main" else revision
        if commit not in self.commits:
            return request.send(code=404, headers={"X-Error-Code": "RevisionNotFound"})
        if (body := self.commits[commit].get(name)) is None:
            return request.send(code=404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest(), "Content-Length": len(body)}
        return request.send(body * (request.command == "GET"), headers=headers)


@contextmanager
def imitated_hub(monkeypatch, folder):
    """With empty caches of its own."""
    with Hub() as hub:
        monkeypatch.setattr(Request, "do_HEAD", Request.do_GET, raising=False)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url("/{repo_id}/resolve/{revision}/{filename}")
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("PICMILL_CACHE", str(folder / "cache"))
        yield hub


def transformer(kind, depth=1, seed=0):
    """The files of a ViT or a DINOv2 as transformers writes them: 8 wide, for 32 or 42 px."""
    patch, grid = (16, 2) if kind == "vit" else (14, 3)
    norms = ("layernorm_before", "layernorm_after") if kind == "vit" else ("norm1", "norm2")
    mlp = ("intermediate.dense", "output.dense") if kind == "vit" else ("mlp.fc1", "mlp.fc2")
    attention = [
        f"attention.{part}" for part in ("attention.query", "attention.key", "attention.value", "output.dense")
    ]
    layers = {"embeddings.patch_embeddings.projection": (8, 3, patch, patch), "layernorm": (8,)}
    shapes = {"embeddings.cls_token": (1, 1, 8), "embeddings.position_embeddings": (1, grid**2 + 1, 8)}
    for at in (f"encoder.layer.{block}" for block in range(depth)):
        layers |= {f"{at}.{name}": (8,) if name in norms else (8, 8) for name in (*norms, *mlp, *attention)}
        shapes |= {f"{at}.layer_scale{half}.lambda1": (8,) for half in (1, 2)}
    shapes |= {f"{name}.weight": shape for name, shape in layers.items()} | {f"{name}.bias": (8,) for name in layers}
    random, prefix = np.random.default_rng(seed), "vit." * (kind == "vit")
    config = {
        **{"model_type": kind, "image_size": patch * grid, "patch_size": patch, "qkv_bias": True},
        **{"num_hidden_layers": depth, "num_attention_heads": 2, "hidden_size": 8, "intermediate_size": 8},
        **{"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0},
    }
    values = {prefix + name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    return {
        "config.json": config,
        "preprocessor_config.json": {"image_mean": [0.5] * 3, "image_std": [0.5] * 3},
        "model.safetensors": save(values),
    }
