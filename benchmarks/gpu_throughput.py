"""Pictures a second on a GPU, from JPEG bytes: picmill's feature extraction and fine-tuning beside a timm loop.

    python benchmarks/gpu_throughput.py [--timm-python PYTHON] [--pictures N] [NETWORK ...]

Both sides get the same generated 256 px JPEGs, the same batch size, bfloat16 and all the processor's cores. Weights are
random, so nothing is downloaded. The rates are those of a second pass; the first pass, which includes compilation and
start-up, is given in seconds.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

# picmill's name: timm's name, and the side in pixels.
NETWORKS = {"dinov2-small": ("vit_small_patch14_dinov2", 154), "resnet18": ("resnet18", 224)}
CLASSES = 8


def jpegs(count: int) -> list[bytes]:
    random, distinct = np.random.default_rng(0), []
    for _ in range(64):
        file = io.BytesIO()
        noise = Image.fromarray(random.integers(0, 256, (256, 256, 3), np.uint8))
        noise.filter(ImageFilter.GaussianBlur(1)).save(file, "JPEG", quality=90)
        distinct.append(file.getvalue())
    return [distinct[index % len(distinct)] for index in range(count)]


def report(side: str, network: str, job: str, count: int, times: list[float]) -> None:
    first, second = np.diff(times)
    print(f"{side:8} {network:13} {job:12} {count / second:7.0f} pictures/s (first pass {first:.1f} s)", flush=True)


def write_random_weights(network: str, folder: Path) -> None:
    import timm
    from safetensors.torch import save_file

    if network == "dinov2-small":
        from transformers import Dinov2Config, Dinov2Model

        Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)).save_pretrained(folder)
    else:
        model = timm.create_model(NETWORKS[network][0])
        save_file(model.state_dict(), folder / "model.safetensors")
        config = {"architecture": NETWORKS[network][0], "pretrained_cfg": model.pretrained_cfg}
        (folder / "config.json").write_text(json.dumps(config))


def with_timm(network: str, count: int, batch: int) -> None:
    import timm
    import torch

    name, size = NETWORKS[network]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    pictures = jpegs(count)

    class Pictures(torch.utils.data.Dataset):
        def __init__(self, training: bool) -> None:
            self.transform = timm.data.create_transform(size, training, interpolation="bilinear", crop_pct=1.0)

        def __len__(self) -> int:
            return count

        def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
            return self.transform(Image.open(io.BytesIO(pictures[index])).convert("RGB")), index % CLASSES

    for job, training in (("features", False), ("fine-tuning", True)):
        sized = {"img_size": size} if name.startswith("vit") else {}
        model = timm.create_model(name, num_classes=CLASSES * training, **sized).train(training)
        model = model.to(device, memory_format=torch.channels_last)
        optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
        workers = len(os.sched_getaffinity(0))
        loader = torch.utils.data.DataLoader(
            Pictures(training), batch, training, num_workers=workers, pin_memory=True, persistent_workers=True
        )
        times = [time.monotonic()]
        for _ in range(2):
            for pixels, labels in loader:
                pixels = pixels.to(device, non_blocking=True, memory_format=torch.channels_last)
                with torch.set_grad_enabled(training), torch.autocast(device, torch.bfloat16):
                    outputs = model(pixels)
                if training:
                    optimizer.zero_grad()
                    torch.nn.functional.cross_entropy(outputs, labels.to(device, non_blocking=True)).backward()
                    optimizer.step()
                else:
                    outputs.float().cpu()
            outputs.float().cpu()
            times.append(time.monotonic())
        report("timm", network, job, count, times)


def with_picmill(network: str, count: int, batch: int, folder: Path) -> None:
    os.environ["PICMILL_CACHE"] = str(folder / "cache")
    from picmill.models.backbones import weights
    from picmill.models.backbones.features import extractor
    from picmill.models.examples import Assignment, Examples
    from picmill.models.presets import Facts, choose
    from picmill.models.training import train
    from picmill.recipe.model import Model

    weights.fetch = lambda _, file: folder / file
    pictures, facts = jpegs(count), Facts(count, CLASSES, 256, grey=False, faces=False, digits=False)
    times = [time.monotonic()]
    for _ in range(2):
        extractor(choose(Model(network=network), facts, gpu=True)).embed(pictures, exact=False)
        times.append(time.monotonic())
    report("picmill", network, "features", count, times)

    plan = choose(Model(network=network, method="finetune", epochs=2, batch=batch), facts, gpu=True)
    everything = Examples(pictures, np.arange(count) % CLASSES, np.arange(count))
    classes, times = [str(index) for index in range(CLASSES)], [time.monotonic()]
    folders = folder / "model", folder / "work"
    train(
        Assignment(
            plan,
            classes,
            everything,
            Examples([], np.arange(0), np.arange(0)),
            *folders,
            lambda: times.append(time.monotonic()),
        )
    )
    report("picmill", network, "fine-tuning", count, times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS))
    parser.add_argument("--pictures", type=int, default=32_768)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--timm-python", default=sys.executable, help="a Python that has timm and transformers")
    parser.add_argument("--side", choices=["timm", "picmill"], help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    for network in given.networks:
        if given.side == "timm":
            write_random_weights(network, given.folder)
            with_timm(network, given.pictures, given.batch)
        elif given.side == "picmill":
            with_picmill(network, given.pictures, given.batch, given.folder)
        else:
            with tempfile.TemporaryDirectory() as folder:
                shared = [__file__, network, f"--pictures={given.pictures}", f"--batch={given.batch}"]
                for python, side in ((given.timm_python, "timm"), (sys.executable, "picmill")):
                    subprocess.run([python, *shared, f"--side={side}", f"--folder={folder}"], check=True)


if __name__ == "__main__":
    main()
