"""fastai's usual recipe: fastai_train.py FOLDER LEARNER. It learns from all of train/ and is scored on test/."""

import json
import sys

from fastai.vision.all import ImageDataLoaders, Resize, accuracy, get_image_files, set_seed, vision_learner

if __name__ == "__main__":
    folder, exported = sys.argv[1:]
    set_seed(0)
    batch = min(64, len(get_image_files(f"{folder}/train")))
    loaders = ImageDataLoaders.from_folder(folder, train="train", valid="test", item_tfms=Resize(224), bs=batch)
    learner = vision_learner(loaders, "resnet18.tv_in1k", metrics=accuracy)
    with learner.no_bar():
        learner.fine_tune(3)
    score = learner.recorder.values[-1][-1]
    learner.export(exported)
    print(json.dumps({"accuracy": float(score)}))
