"""An exported learner behind picmill's server: fastai_serve.py LEARNER shared|each.

`Learner.predict` is for one thread at a time. So one learner is shared, on all the cores, or each core has its own.
"""

import json
import queue
import sys
import warnings
from pathlib import Path

import torch
from fastai.vision.all import load_learner

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[2]))  # the peer's environment has no picmill
    from picmill.core.machine import cores
    from picmill.serving.access import Access
    from picmill.serving.current import Current, Served
    from picmill.serving.server import answering, listen, until_interrupted, url_of

    warnings.simplefilter("ignore")  # of pickles: the learner was made by this benchmark
    count, idle = cores() if sys.argv[2] == "each" else 1, queue.SimpleQueue()
    torch.set_num_threads(cores() // count)
    for _ in range(count):
        learner = load_learner(sys.argv[1])
        learner.remove_cb(learner.progress)
        idle.put(learner)
    classes = list(learner.dls.vocab)

    def predict(picture: bytes) -> dict:
        mine = idle.get()
        try:
            label, _, chances = mine.predict(picture)
        finally:
            idle.put(mine)
        return {"label": label, "probabilities": dict(zip(classes, chances.tolist(), strict=True))}

    access, current = Access(None), Current(Served("fastai", "1", classes, predict))
    with (
        until_interrupted(),
        listen("127.0.0.1", 0, access) as listener,
        answering(listener, current, access) as running,
    ):
        print(json.dumps({"url": url_of(listener)}), flush=True)
        running.result()
