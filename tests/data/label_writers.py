"""Random datasets, and a writer for each format and layout. The writers share no code with the readers."""

import csv
import json
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyogrio
import rasterio
import shapely
import tifffile
from made_files import text, voc, voc_object
from PIL import Image

CELL = 20  # each object has a cell of the image to itself
CLASSES = ("cat", "sea gull", "ölkanne")
UTM = "EPSG:32611"


class Scene(NamedTuple):
    name: str
    split: str
    pixels: np.ndarray
    objects: list  # of a class's name and a box
    east: int  # where it lies, as a map

    @property
    def size(self):
        return self.pixels.shape[1::-1]

    def label_image(self, dtype=np.uint16):
        values = np.zeros(self.pixels.shape[:2], dtype)
        for number, (_, (x1, y1, x2, y2)) in enumerate(self.objects, 1):
            values[y1:y2, x1:x2] = number
        return values


def random_scenes(seed, count, same_names=False):
    """With `same_names`, the splits number their images alike."""
    random = np.random.default_rng(seed)
    scenes = []
    for number in range(count):
        rows, columns = random.integers(2, 5, 2).tolist()
        objects = []
        for cell in random.permutation(rows * columns)[: random.integers(2, 5)].tolist():
            corner = CELL * np.array([cell % columns, cell // columns])
            box = [*(corner + random.integers(1, 8, 2)).tolist(), *(corner + random.integers(11, 19, 2)).tolist()]
            objects.append((str(random.choice(CLASSES)), box))
        pixels = random.integers(0, 256, (CELL * rows, CELL * columns, 3), np.uint8)
        index = number // 2 if same_names else number
        name = ("img {}", "a.{}", "Ünï_{}", "{}")[index % 4].format(index)
        scenes.append(Scene(name, ("train", "val")[number % 2], pixels, objects, 400_000 + 100 * number))
    return scenes


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, pixels, photometric="rgb" if pixels.ndim == 3 else "minisblack")
    else:
        Image.fromarray(pixels).save(path)
    return path


def save_map(path, pixels, east=400_000, north=3_700_000, crs=UTM):
    path.parent.mkdir(parents=True, exist_ok=True)
    transform = rasterio.Affine(0.5, 0, east, 0, -0.5, north)
    with rasterio.open(path, "w", "GTiff", *pixels.shape[1::-1], 3, crs, transform, "uint8") as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def on_map(box, east=400_000, north=3_700_000):
    x1, y1, x2, y2 = box
    return shapely.box(east + x1 / 2, north - y2 / 2, east + x2 / 2, north - y1 / 2)


def feature(geometry, **properties):
    return {"type": "Feature", "geometry": shapely.geometry.mapping(geometry), "properties": properties}


def geojson(path, features, crs=None):
    members = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    return text(path, json.dumps({"type": "FeatureCollection", **members, "features": features}))


def vector_file(path, geometries, crs=UTM, layer=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = [np.asarray(column, object if isinstance(column[0], str) else None) for column in columns.values()]
    encoded = shapely.to_wkb(geometries)
    pyogrio.raw.write(path, encoded, values, list(columns), layer=layer, geometry_type="Polygon", crs=crs)
    return path


def outline(box):
    x1, y1, x2, y2 = box
    return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]


def by_split(scenes):
    splits = defaultdict(list)
    for scene in scenes:
        splits[scene.split].append(scene)
    return splits.items()


def coco(top, scenes, images="{split}", labels="{split}/_annotations.coco.json"):
    for split, own in by_split(scenes):
        document = {
            "images": [],
            "annotations": [],
            "categories": [{"id": n, "name": c} for n, c in enumerate(CLASSES, 3)],
        }
        for number, scene in enumerate(own):
            save(top / images.format(split=split) / f"{scene.name}.png", scene.pixels)
            document["images"].append({"id": number, "file_name": f"{scene.name}.png"})
            for name, (x1, y1, x2, y2) in scene.objects:
                row = {"image_id": number, "category_id": CLASSES.index(name) + 3, "bbox": [x1, y1, x2 - x1, y2 - y1]}
                document["annotations"].append(row | {"segmentation": [np.ravel(outline((x1, y1, x2, y2))).tolist()]})
        text(top / labels.format(split=split), json.dumps(document))


def each_file(write, suffix, images, labels, image_suffix=".png"):
    """A writer for a format that has a file for each image."""

    def writer(top, scenes):
        for scene in scenes:
            place = {"split": scene.split, "name": scene.name}
            save(top / (images.format(**place) + image_suffix), scene.pixels)
            write(top / (labels.format(**place) + suffix), scene)
        if suffix == ".txt":
            text(top / "classes.txt", "\n".join(CLASSES))

    return writer


def voc_file(path, scene):
    voc(path, *(voc_object(*each) for each in scene.objects), filename="stale.png", size=scene.size)


def yolo_file(path, scene):
    rows = [[CLASSES.index(name), *(np.array(outline(box)) / scene.size).ravel()] for name, box in scene.objects]
    text(path, "\n".join(" ".join(map(str, row)) for row in rows))


def yolo_obb_file(path, scene):
    """The corners start at the top right, as those of a box that is turned by 90° do, and a score follows."""
    corners = [np.roll(outline(box), -1, 0) / scene.size for _, box in scene.objects]
    rows = [[CLASSES.index(name), *each.ravel(), 0.9] for (name, _), each in zip(scene.objects, corners, strict=True)]
    text(path, "\n".join(" ".join(map(str, row)) for row in rows))


def dota_file(path, scene):
    rows = [[*np.ravel(outline(box)), name, 0] for name, box in scene.objects]
    text(path, "imagesource:GoogleEarth\r\ngsd:null\r\n" + "".join(" ".join(map(str, row)) + "\r\n" for row in rows))


def labelme_file(path, scene):
    shapes = [{"label": name, "points": outline(box)} for name, box in scene.objects]
    text(path, json.dumps({"shapes": shapes, "imagePath": "stale.png"}))


def qupath_file(path, scene):
    geojson(path, [feature(shapely.box(*box), classification={"name": name}) for name, box in scene.objects])


def mask_file(convert):
    return lambda path, scene: save(path, convert(scene.label_image()))


def mask_for_each_object(path, scene):
    for number in range(1, len(scene.objects) + 1):
        save(path / f"{number}.png", 255 * (scene.label_image() == number).astype(np.uint8))


def cvat(top, scenes):
    elements = []
    for scene in scenes:
        save(top / "images" / scene.split / f"{scene.name}.png", scene.pixels)
        points = [(name, ";".join(f"{x},{y}" for x, y in outline(box))) for name, box in scene.objects]
        shapes = "".join(f'<polygon label="{name}" points="{each}"/>' for name, each in points)
        elements.append(f'<image name="{scene.name}.png" subset="{scene.split}">{shapes}</image>')
    text(top / "annotations.xml", f"<annotations>{''.join(elements)}</annotations>")


def label_studio(top, scenes):
    for split, own in by_split(scenes):
        tasks = []
        for scene in own:
            save(top / split / f"{scene.name}.png", scene.pixels)
            values = [
                {"points": (100 * np.array(outline(box)) / scene.size).tolist(), "polygonlabels": [name]}
                for name, box in scene.objects
            ]
            result = [{"original_width": scene.size[0], "value": value} for value in values]
            tasks.append(
                {"data": {"image": f"/data/upload/1/0a1b2c3d-{scene.name}.png"}, "annotations": [{"result": result}]}
            )
        text(top / f"{split}.json", json.dumps(tasks))


def via(top, scenes):
    for split, own in by_split(scenes):
        entries = {}
        for scene in own:
            save(top / split / f"{scene.name}.png", scene.pixels)
            regions = []
            for name, box in scene.objects:
                xs, ys = np.transpose(outline(box)).tolist()
                shape = {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
                regions.append({"shape_attributes": shape, "region_attributes": {"class": name}})
            entries[scene.name] = {"filename": f"{scene.name}.png", "regions": regions}
        text(top / split / "via_region_data.json", json.dumps(entries))


def table(columns, labels, has_header=True, **dialect):
    def writer(top, scenes):
        for split, own in by_split(scenes):
            rows = [columns] if has_header else []
            for scene in own:
                save(top / split / f"{scene.name}.png", scene.pixels)
                for name, box in scene.objects:
                    cells = dict(
                        zip(("xmin", "ymin", "xmax", "ymax", "width", "height"), (*box, *scene.size), strict=True)
                    )
                    cells |= dict.fromkeys(("image_path", "filename"), f"{scene.name}.png") | {
                        "label": name,
                        "class": name,
                    }
                    rows.append([cells[column] for column in columns])
            with (top / labels.format(split=split)).open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file, **dialect).writerows(rows)

    return writer


def layer_for_each_split(suffix):
    def writer(top, scenes):
        for split, own in by_split(scenes):
            for scene in own:
                save_map(top / split / f"{scene.name}.tif", scene.pixels, scene.east)
            names, shapes = zip(
                *((n, on_map(box, scene.east)) for scene in own for n, box in scene.objects), strict=True
            )
            vector_file(top / split / f"labels{suffix}", shapes, label=names)

    return writer


BESIDE = "{split}/{name}"
TENSORFLOW = ["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"]
DEEPFOREST = ["image_path", "xmin", "ymin", "xmax", "ymax", "label"]
# Each layout's name begins with that of its format.
WRITERS = {
    "coco, as Roboflow": coco,
    "coco, with a folder of annotations": lambda top, scenes: coco(
        top, scenes, "{split}2017", "annotations/instances_{split}2017.json"
    ),
    "voc, beside": each_file(voc_file, ".xml", BESIDE, BESIDE),
    "voc, apart": each_file(voc_file, ".xml", "{split}/JPEGImages/{name}", "{split}/Annotations/{name}"),
    "voc, all of one name": each_file(
        voc_file, ".xml", "{split}/{name}/JPEGImages/image", "{split}/{name}/Annotations/image"
    ),
    "yolo, beside": each_file(yolo_file, ".txt", BESIDE, BESIDE),
    "yolo, apart": each_file(yolo_file, ".txt", "images/{split}/{name}", "labels/{split}/{name}"),
    "yolo, all of one name": each_file(yolo_file, ".txt", "images/{split}/{name}/image", "labels/{split}/{name}/image"),
    "yolo, oriented": each_file(yolo_obb_file, ".txt", "{split}/images/{name}", "{split}/labels/{name}"),
    "dota, beside": each_file(dota_file, ".txt", BESIDE, BESIDE),
    "dota, apart": each_file(dota_file, ".txt", "{split}/images/{name}", "{split}/labelTxt/{name}"),
    "dota, by split": each_file(dota_file, ".txt", "images/{split}/{name}", "annfiles/{split}/{name}"),
    "labelme, beside": each_file(labelme_file, ".json", BESIDE, BESIDE),
    "labelme, all of one name": each_file(
        labelme_file, ".json", "images/{split}/{name}/image", "json/{split}/{name}/image"
    ),
    "cvat, for images": cvat,
    "label-studio, in full": label_studio,
    "via, version 2": via,
    "geojson, as QuPath": each_file(qupath_file, ".geojson", BESIDE, BESIDE, ".ome.tif"),
    "geojson, apart": each_file(qupath_file, ".json", "images/{split}/{name}", "labels/{split}/{name}"),
    "geojson, for many maps": layer_for_each_split(".geojson"),
    "shapefile, for many maps": layer_for_each_split(".shp"),
    "geopackage, for many maps": layer_for_each_split(".gpkg"),
    "csv, as DeepForest": table(DEEPFOREST, "{split}.csv"),
    "csv, as Roboflow": table(TENSORFLOW, "{split}/_annotations.csv"),
    "csv, from a spreadsheet": table(TENSORFLOW, "{split}_labels.csv", delimiter=";", quoting=csv.QUOTE_ALL),
    "csv, as Keras RetinaNet": table(DEEPFOREST, "{split}.csv", has_header=False),
    "masks, in 16 bits": each_file(mask_file(np.uint16), ".png", "{split}/images/{name}", "{split}/masks/{name}"),
    "masks, as Fiji": each_file(mask_file(np.float32), ".tif", "images/{split}/{name}", "labels/{split}/{name}"),
    "masks, as Cellpose": each_file(mask_file(np.int64), "_masks.tif", BESIDE, BESIDE, ".tif"),
    "masks, binary": each_file(
        mask_file(lambda values: values > 0), "_mask.png", "{split}/images/{name}", "{split}/masks/{name}"
    ),
    "masks, as the Data Science Bowl": each_file(
        mask_for_each_object, "", "{split}/{name}/images/{name}", "{split}/{name}/masks"
    ),
    "masks, in a folder for each image": each_file(
        mask_for_each_object, "", "{split}/images/{name}", "{split}/masks/{name}"
    ),
}
