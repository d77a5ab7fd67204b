"""What the jobs share: the options, scratch folders, and the peers in their own environments."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.measuring import PICMILL, Command, Failed, Table, Timing, load, save, timed
from picmill.core.hashing import fingerprint
from picmill.core.machine import cache_folder

SCRIPTS = Path(__file__).parent / "scripts"
TORCH = ("torch==2.14.1", "torchvision==0.29.1", "timm==1.0.32")
PEERS = {
    "fastai": ("fastai==2.8.12", *TORCH, "fastapi==0.165.2", "uvicorn==0.58.0"),
    "imagededup": ("imagededup==0.3.3.post2", *TORCH),
    # "===" keeps out CPU builds of torch, beside which PyPI's torchvision does not import.
    "autogluon": ("autogluon.multimodal==1.6.3", "torch===2.13.0", "torchvision==0.28.0"),
    "img2dataset": ("img2dataset==1.47.0", "albumentations==1.4.24"),
}


@dataclass(frozen=True)
class Bench:
    data: Path | None
    photos: list[str]
    peers: Path
    autogluon_seconds: int
    sizes: list[int]
    limit: int | None
    reuse_peers: bool
    table: Table
    work: Path
    _measured: dict[str, Timing] = field(default_factory=dict)

    def sample(self, name: str) -> Path:
        if not self.data or not (self.data / name).exists():
            raise Failed(f"The sample set {name} is missing. Give its parent folder with --data or PICMILL_BENCH_DATA.")
        return self.data / name

    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.work))

    def picmill(self, *words: object, folder: Path | None = None, extra: Mapping[str, str] | None = None) -> Timing:
        """With no `folder`, the command gets a new one, and so an empty store."""
        return timed([PICMILL, *words, "--json"], folder or self.scratch(), extra)

    def python(self, peer: str) -> Path:
        """The peer's interpreter. Its environment is installed on first use."""
        home = self.peers / peer
        if not home.exists():
            print(f"Installing {peer} into {home}", file=sys.stderr)
            try:
                subprocess.run([sys.executable, "-m", "venv", home], check=True)
                subprocess.run([home / "bin/python", "-m", "pip", "install", "--quiet", *PEERS[peer]], check=True)
            except BaseException:
                shutil.rmtree(home, ignore_errors=True)
                raise
        return home / "bin/python"

    def peer(self, command: Command, warm_up: Command = ()) -> Timing:
        """A peer's command, run once however many rows it serves. `warm_up` caches its weights first, untimed."""
        key = fingerprint([str(word) for word in command])
        file = cache_folder("bench", "timings") / f"{key}.json"
        if key not in self._measured:
            if self.reuse_peers and file.exists():
                return load(file)
            if warm_up:
                timed(warm_up, self.scratch())
            # Weights are cached, so the peer is spared its calls to the hub.
            self._measured[key] = timed(command, self.scratch(), {"HF_HUB_OFFLINE": "1"})
            save(self._measured[key], file)
        return self._measured[key]

    def script(self, peer: str, name: str, *words: object, weights: str | None = None) -> Timing:
        python = self.python(peer)
        download = [python, "-c", f"import timm; timm.create_model({weights!r}, pretrained=True)"] if weights else []
        return self.peer([python, SCRIPTS / name, *words], download)
