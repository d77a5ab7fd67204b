"""Predicting in batches with an exported learner: fastai_predict.py LEARNER FOLDER."""

import json
import sys

from fastai.vision.all import get_image_files, load_learner

if __name__ == "__main__":
    learner, files = load_learner(sys.argv[1]), get_image_files(sys.argv[2])
    with learner.no_bar():
        probabilities, _ = learner.get_preds(dl=learner.dls.test_dl(files))
    for file, row in zip(files, probabilities, strict=True):
        print(json.dumps({"source": str(file), "label": learner.dls.vocab[int(row.argmax())], "p": row.tolist()}))
    print(json.dumps({"answered": len(files)}))
