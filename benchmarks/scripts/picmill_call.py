"""Mean seconds for a picture, by `predict` and by the backbone and decoding alone: picmill_call.py NAME FILE..."""

import json
import sys
import time
from pathlib import Path

import numpy as np

import picmill
from picmill.images.decode import Original
from picmill.models.backbones.features import extractor

if __name__ == "__main__":
    model, files = picmill.load(sys.argv[1]), [*map(Path, sys.argv[2:])]
    backbone, side = extractor(model.predictor.plan), model.predictor.plan.size

    def bare(file: Path) -> None:
        """Decodes straight to the network's size, which is the least that any caller could do."""
        original = Original(file.read_bytes())
        pixels = (
            original.reduced((side, side)) if min(original.size) >= side else original.pixels().resize((side, side))
        )
        backbone.embed([np.broadcast_to(np.atleast_3d(pixels), (side, side, 3))], exact=True)

    ways = {"bare": bare, "whole": model.predict}
    seconds = dict.fromkeys(ways, 0.0)
    for way in ways.values():
        way(files[0])
    for start in range(0, len(files), 20):  # in turns, so that a change in the machine's speed falls on both
        for name, way in ways.items():
            began = time.perf_counter()
            for file in files[start : start + 20]:
                way(file)
            seconds[name] += (time.perf_counter() - began) / len(files)
    print(json.dumps(seconds))
