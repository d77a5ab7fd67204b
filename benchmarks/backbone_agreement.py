"""Checks that each backbone gives the outputs of its original weights, in Keras and through OpenVINO.

    python -m benchmarks.backbone_agreement PYTHON [NETWORK ...] [--picture FILE | --write]

PYTHON is an interpreter that has timm and transformers. The figures are the largest difference, as a share of the
largest feature.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

TOLERANCE = 1e-3


def original(source: str, revision: str, file: str) -> None:
    """Replaces the pixels in `file` with the original model's features, laid out as picmill's are."""
    import torch

    torch.set_grad_enabled(False)
    pixels = torch.from_numpy(np.load(file)).permute(0, 3, 1, 2) / 255

    def normalised(mean: list[float], deviation: list[float]) -> torch.Tensor:
        return (pixels - torch.tensor(mean)[:, None, None]) / torch.tensor(deviation)[:, None, None]

    if source.startswith("timm/"):
        import timm

        model = timm.create_model(f"hf-hub:{source}@{revision}", pretrained=True).eval()
        found = model.forward_features(normalised(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]))
        parts = [found.mean((2, 3))] + ([model.forward_head(found, pre_logits=True)] if "mobilenet" in source else [])
    else:
        from transformers import AutoModel, SiglipVisionModel

        if "siglip" in source:
            model = SiglipVisionModel.from_pretrained(source, revision=revision)
            result = model((pixels - 0.5) / 0.5, output_hidden_states=True)
            parts, first_patch = [result.pooler_output], 0
        else:
            inputs = normalised([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
            result = AutoModel.from_pretrained(source, revision=revision)(inputs, output_hidden_states=True)
            parts, first_patch = [result.last_hidden_state[:, 0], result.last_hidden_state[:, 1:].mean(1)], 1
        taps = [torch.layer_norm(result.hidden_states[block], parts[0].shape[1:], eps=1e-6) for block in (8, 10)]
        parts += [tokens[:, first_patch:].mean(1) for tokens in taps]
        if "dinov2" in source:
            for tokens in (result.last_hidden_state, taps[1]):
                parts.append(tokens[:, 1:].unflatten(1, (11, 11))[:, 3:8, 3:8].mean((1, 2)))
    np.save(file, torch.cat(parts, dim=1).numpy())


def published(python: str, network: str, pixels: np.ndarray) -> np.ndarray:
    from picmill.models import catalog

    found = []
    for part in map(catalog.backbone, catalog.backbone(network).parts or [network]):
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, [resized(picture, part.size) for picture in pixels])
            subprocess.run(
                [python, "-P", __file__, "--original", part.repository, part.revision, file.name], check=True
            )
            found.append(np.load(file.name))
    return np.hstack(found)


def main() -> None:
    from picmill.images.arrays import exact_square
    from picmill.models import catalog
    from picmill.models.backbones.features import extractor
    from picmill.models.plan import Plan
    from picmill.models.runtime.frameworks import start_keras
    from tests.models import references

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python")
    parser.add_argument("networks", nargs="*", default=list(catalog.BACKBONES))
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--picture", type=Path, help="instead of the tests' generated pictures")
    either.add_argument("--write", action="store_true", help="store the originals' outputs for the tests, and stop")
    given = parser.parse_args()
    pictures, worst = [given.picture.read_bytes()] if given.picture else references.pictures(), 0.0
    for network in given.networks:
        size = catalog.backbone(network).size
        pixels = np.stack([exact_square(picture, size) for picture in pictures])
        wanted = published(given.python, network, pixels)
        if given.write:
            references.write(network, wanted)
            continue
        start_keras()
        from picmill.models.runtime import devices

        backbone = extractor(Plan(task="classify", method="frozen", network=network, size=size))
        results = devices.runner(backbone.file, exact=True)(pixels), backbone.embed(pictures, exact=True)
        in_keras, in_openvino = (np.abs(result - wanted).max() / np.abs(wanted).max() for result in results)
        print(f"{network:18} Keras {in_keras:.1e}  OpenVINO {in_openvino:.1e}", flush=True)
        worst = max(worst, in_keras, in_openvino)
    sys.exit(bool(worst > TOLERANCE))


def resized(pixels: np.ndarray, size: int) -> np.ndarray:
    from PIL import Image

    bands = [Image.fromarray(pixels[..., band]).resize((size, size), Image.Resampling.BILINEAR) for band in range(3)]
    return np.stack(bands, axis=-1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--original"]:
        original(*sys.argv[2:])
    else:
        main()
