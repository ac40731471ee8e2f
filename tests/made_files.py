"""Small datasets, written as the tests need them. Images are 100 wide and 80 high."""

import json

from PIL import Image


def image(path, size=(100, 80), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, "grey").save(path, **options)
    return path


def text(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode(encoding))
    return path


def coco(path, annotations=({},), categories=None, images=("a.jpg",), encoding="utf-8"):
    """Entries give only what differs from one cat in image 1. The images are not written."""
    images = [{"file_name": image} if isinstance(image, str) else image for image in images]
    cat = {"image_id": 1, "category_id": 1, "bbox": [10, 20, 30, 40]}
    document = {
        "images": [{"id": number, "width": 100, "height": 80, **image} for number, image in enumerate(images, 1)],
        "annotations": [{"id": number, **cat, **entry} for number, entry in enumerate(annotations, 1)],
        "categories": categories or [{"id": 1, "name": "cat"}],
    }
    return text(path, json.dumps(document, ensure_ascii=False), encoding)


def voc_object(name="cat", box=(10, 20, 40, 60), more=""):
    corners = "".join(f"<{tag}>{n}</{tag}>" for tag, n in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return f"<object><name>{name}</name><bndbox>{corners}</bndbox>{more}</object>\n"


def voc(path, *objects, filename=None, size=(100, 80), start=""):
    head = f"<filename>{filename or path.stem + '.jpg'}</filename>"
    head += f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n"
    return text(path, f"{start}<annotation>{head}{''.join(objects or [voc_object()])}</annotation>")


def objects(dataset, split="train"):
    """Each image's file name, with the name and box of each of its objects."""
    return {
        record.path.name: [
            (dataset.labels.names[label], [round(value, 3) for value in box])
            for label, box in zip(record.labels, record.boxes.tolist(), strict=True)
        ]
        for record in dataset.splits[split]
    }


def faults(dataset):
    return [(fault.file.name, fault.id, fault.action) for fault in dataset.faults]


CAT = [("cat", [10, 20, 40, 60])]
CAT_LINE = "0 0.25 0.5 0.3 0.5\n"
