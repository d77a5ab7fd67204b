"""AutoGluon MultiModal at medium_quality: autogluon_train.py FOLDER SECONDS."""

import json
import sys
from pathlib import Path

import pandas as pd
from autogluon.multimodal import MultiModalPredictor


def table(folder: Path) -> pd.DataFrame:
    return pd.DataFrame({"image": str(file), "label": file.parent.name} for file in sorted(folder.glob("*/*")))


if __name__ == "__main__":
    root = Path(sys.argv[1])
    predictor = MultiModalPredictor(label="label", presets="medium_quality", path="model", enable_progress_bar=False)
    predictor.fit(table(root / "train"), time_limit=int(sys.argv[2]), seed=0)
    score = predictor.evaluate(table(root / "test"), metrics=["accuracy"])["accuracy"]
    print(json.dumps({"accuracy": float(score)}))
