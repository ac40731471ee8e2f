"""Sets a seeded fifth of a COCO file aside: python split_coco.py ANNOTATIONS FOLDER writes train.json and test.json."""

import json
import random
import sys
from pathlib import Path

document, folder = json.loads(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2])
ids = sorted(image["id"] for image in document["images"])
held = set(random.Random(0).sample(ids, round(len(ids) / 5)))
folder.mkdir(parents=True, exist_ok=True)
for name, wanted in (("train", False), ("test", True)):
    images = [image for image in document["images"] if (image["id"] in held) == wanted]
    annotations = [each for each in document["annotations"] if (each["image_id"] in held) == wanted]
    (folder / f"{name}.json").write_text(json.dumps(document | {"images": images, "annotations": annotations}))
