"""imagededup's CNN at its default threshold: imagededup_find.py FOLDER.

Its network is MobileNetV3-Small, here with timm's weights, so that every peer needs only the Hugging Face hub.
"""

import json
import sys
import time

import timm
from imagededup.methods import CNN
from imagededup.utils import CustomModel
from imagededup.utils.models import MobilenetV3

if __name__ == "__main__":
    network = timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True, num_classes=0).eval()
    finder = CNN(verbose=False, model_config=CustomModel("mobilenetv3_small", network, MobilenetV3.transform))
    start = time.perf_counter()
    found = finder.find_duplicates(image_dir=sys.argv[1], min_similarity_threshold=0.9)
    seconds = time.perf_counter() - start
    pairs = sorted({tuple(sorted((name, other))) for name, others in found.items() for other in others})
    print(json.dumps({"seconds": seconds, "pairs": pairs}))
