"""The contest script's cropping: haar_crop.py FOLDER. A photo with exactly one face gives a 100 px crop."""

import json
import sys
import time
from pathlib import Path

import cv2

if __name__ == "__main__":
    cascade = cv2.CascadeClassifier(f"{cv2.data.haarcascades}haarcascade_frontalface_alt2.xml")
    start, faces = time.perf_counter(), {}
    for file in sorted(Path(sys.argv[1]).iterdir()):
        photo = cv2.imread(str(file))
        boxes = cascade.detectMultiScale(cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY))
        if len(boxes) == 1:
            x, y, width, height = faces[file.name] = boxes[0].tolist()
            cv2.imwrite(file.name, cv2.resize(photo[y : y + height, x : x + width], (100, 100)))
    print(json.dumps({"seconds": time.perf_counter() - start, "faces": faces}))
