"""A small synthetic dataset in COCO's format: red discs and blue boxes, with keypoints on their outlines."""

import json

import numpy as np
from PIL import Image, ImageDraw

CATEGORIES = {0: ("disc", "red"), 90: ("<b>box</b>", "blue")}
TINY = {"min_size": 128, "max_size": 160, "box_batch_size_per_image": 48, "rpn_post_nms_top_n_train": 200}
TINY |= {"rpn_pre_nms_top_n_train": 200, "rpn_post_nms_top_n_test": 50, "box_detections_per_img": 10}


def write_shapes(folder, count=30, keypoints=("top", "bottom"), empty=0, seed=0):
    folder.mkdir(parents=True)
    random, images, annotations = np.random.default_rng(seed), [], []
    for number in range(count):
        image = Image.fromarray(random.integers(150, 220, (128, 160, 3), np.uint8))
        images.append({"id": 2**40 + number, "file_name": f"{number}.png", "height": 128, "width": 160})
        for left in (5, 85) if number >= empty else ():
            category, size = int(random.choice(list(CATEGORIES))), random.uniform(32, 56, 2)
            corner = (left, 5) + random.random(2) * ((70, 118) - size)
            angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
            outline = np.stack([np.sin(angles), -np.cos(angles)], 1)
            outline = corner + size * (1 + outline / (np.abs(outline).max(1, keepdims=True) if category else 1)) / 2
            ImageDraw.Draw(image).polygon(outline.ravel().tolist(), CATEGORIES[category][1])
            points = outline[:: 24 // len(keypoints)]
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": images[-1]["id"],
                    "category_id": category,
                    "bbox": [*corner, *size],
                    "segmentation": [outline.ravel().tolist()],
                    "keypoints": [
                        value for point in points for value in (*(point * 0.8 + (corner + size / 2) * 0.2), 2)
                    ],
                }
            )
        image.save(folder / f"{number}.png")
    categories = [{"id": key, "name": name, "keypoints": list(keypoints)} for key, (name, _) in CATEGORIES.items()]
    (folder / "labels.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return folder
