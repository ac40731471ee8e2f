"""The labelling tools' own formats, as their source writes them."""

import base64
import io
import json

import numpy as np
import pytest
from made_files import CAT, faults, image, objects, text
from PIL import Image

from zoo import ZooError
from zoo.data import load_dataset

AS_PEOPLE_SAVE = pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
# label_studio_sdk's mask2rle, for a 100×80 image that is painted from (10, 20) to (40, 22).
BRUSH = [0, 0, 125, 0, 57, 27, 255, 31, 103, 0, 206, 255, 252, 4, 92, 3, 59, 255, 245, 184, 240, 0]


def write_json(path, document, encoding="utf-8"):
    return text(path, json.dumps(document, indent=1, ensure_ascii=False).replace("\n", "\r\n"), encoding)


@AS_PEOPLE_SAVE
def test_labelme(tmp_path, encoding):
    image(tmp_path / "a.PNG")
    patch = io.BytesIO()
    Image.fromarray(np.uint8([[1, 0, 0], [1, 1, 1]])).save(patch, "PNG")
    painted = base64.b64encode(patch.getvalue()).decode()
    shapes = [
        {"label": "chat é", "shape_type": "rectangle", "points": [[50, 40], [10, 20]], "group_id": None},
        {"label": "dog", "points": [[0, 0], [10, 0], [10, 10]], "group_id": 0},
        {"label": "dog", "shape_type": "circle", "points": [[70, 60], [70, 70]], "group_id": 0},
        {"label": "tail", "shape_type": "point", "points": [[5, 2]], "group_id": 0},
        {"label": "road", "shape_type": "line", "points": [[0, 0], [1, 1]]},
        {"label": "lost", "shape_type": "point", "points": [[99, 1]]},
        {"label": "dog", "shape_type": "mask", "points": [[90, 75], [92, 76]], "mask": painted},
    ]
    write_json(tmp_path / "a.JSON", {"shapes": shapes, "imagePath": "C:\\images\\a.png"}, encoding)
    dataset = load_dataset(tmp_path)
    (record,) = dataset.records
    assert dataset.labels.names[1:] == ("chat é", "dog") and record.has_mask.tolist() == [False, True, True]
    assert record.boxes.tolist() == [[10, 20, 50, 40], [0, 0, 80, 70], [90, 75, 93, 77]]
    assert record.keypoints.tolist() == [[[0, 0, 0]], [[5, 2, 2]], [[0, 0, 0]]]
    assert record.mask(2)[75:77, 90:93].tolist() == [[1, 0, 0], [1, 1, 1]]
    assert [fault.id for fault in dataset.faults] == ["shape 5", "shape 6"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_cvat_for_images(tmp_path, encoding):
    for subset in ("Train", "Validation"):
        image(tmp_path / "images" / subset / "a.jpg")
    content = f"""<?xml version="1.0" encoding="{encoding}"?>\r\n<annotations><version>1.1</version><meta/>
    <image id="0" name="a.jpg" subset="Train" width="100" height="80">
      <box label="猫" xtl="40" ytl="20" xbr="60" ybr="60" rotation="90.0"/>
      <mask label="dog" rle="1, 4, 1" left="5" top="6" width="3" height="2"/>
      <polygon label="dog" points="0,0;10,0;10,10" group_id="1"/>
      <polygon label="dog" points="20,0;30,0;30,5" group_id="1"/>
      <ellipse label="dog" cx="50" cy="40" rx="10" ry="5"><attribute name="is_crowd">true</attribute></ellipse>
      <skeleton label="person"><points label="left_eye" points="70,50" outside="0" occluded="1"/>
        <points label="right_eye" points="80,60" outside="0"/><points label="nose" points="1,1" outside="1"/></skeleton>
      <polyline label="road" points="0,0;5,5"/><tag label="sunny"/>
    </image>
    <image id="1" name="a.jpg" subset="Validation" width="100" height="80">
      <box label="cat" xtl="10" ytl="20" xbr="40" ybr="60"/></image></annotations>"""
    file = text(tmp_path / "annotations.xml", content, encoding)
    for dataset in map(load_dataset, (tmp_path, file)):
        assert objects(dataset, "val") == {"a.jpg": CAT}
        assert objects(dataset)["a.jpg"] == [
            ("猫", [30, 30, 70, 50]),
            ("dog", [5, 6, 8, 8]),
            ("dog", [0, 0, 30, 10]),
            ("dog", [40, 35, 60, 45]),
            ("person", [69, 49, 81, 61]),
        ]
        record = dataset.records[0]
        assert [each.path.parent.name for each in dataset.records] == ["Train", "Validation"]
        assert record.mask(1)[6:8, 5:8].tolist() == [[0, 1, 1], [1, 1, 0]] and record.crowd.nonzero()[0].tolist() == [3]
        assert record.keypoints[4].tolist() == [[70, 50, 1], [80, 60, 2], [0, 0, 0]] and dataset.flip == (1, 0, 2)
        assert faults(dataset) == [("annotations.xml", "image a.jpg, shape 7", "object skipped")]


def test_cvat_for_video(tmp_path):
    for frame in range(2):
        image(tmp_path / f"images/frame_00000{frame}.PNG")
    boxes = "".join(f'<box frame="{n}" outside="{n}" xtl="10" ytl="20" xbr="40" ybr="60"/>' for n in range(2))
    text(tmp_path / "annotations.xml", f'<annotations><track id="0" label="cat">{boxes}</track></annotations>')
    assert objects(load_dataset(tmp_path)) == {"frame_000000.PNG": CAT}


def region(key, value, **more):
    return {"id": key, "original_width": 100, "original_height": 80, "value": value, **more}


CAT_IN_PER_CENT = {"x": 10, "y": 25, "width": 30, "height": 50, "rotation": 0, "rectanglelabels": ["cat"]}


@AS_PEOPLE_SAVE
def test_label_studio(tmp_path, encoding):
    image(tmp_path / "images/my photo.jpg")
    image(tmp_path / "images/b.jpg")
    results = [
        region("a", CAT_IN_PER_CENT),
        region("b", {"x": 20, "y": 50, "width": 0.3, "keypointlabels": ["nose"]}, parentID="a"),
        region("c", {"x": 80, "y": 25, "width": 10, "height": 25, "rotation": 90}),
        region("c", {"x": 80, "y": 25, "width": 10, "height": 25, "rotation": 90, "labels": ["dog"]}),
        region("d", {"points": [[0, 0], [10, 0], [10, 10]], "polygonlabels": ["dog"]}),
        region("e", {"format": "rle", "rle": BRUSH, "brushlabels": ["dog"]}),
        {"from_id": "a", "to_id": "c", "type": "relation"},
    ]
    earlier = {"result": [], "updated_at": "2024-01-01"}
    tasks = [
        {
            "data": {"image": "/data/upload/1/0a1b2c3d-my%20photo.jpg"},
            "annotations": [{"result": results, "updated_at": "2025-01-01"}, earlier],
        },
        {"data": {"image": "/data/local-files/?d=images/b.jpg"}, "annotations": [earlier]},
        {"data": {"image": "c.jpg"}, "annotations": [{"result": [], "was_cancelled": True}]},
    ]
    write_json(tmp_path / "project-1.json", tasks, encoding)
    dataset = load_dataset(tmp_path)
    dogs = [("dog", box) for box in ([60, 20, 80, 30], [0, 0, 10, 8], [10, 20, 40, 22])]
    assert objects(dataset) == {"my photo.jpg": CAT + dogs, "b.jpg": []}
    assert dataset.records[0].keypoints[0].tolist() == [[20, 40, 2]] and dataset.records[0].mask(3).sum() == 60
    assert faults(dataset) == [("project-1.json", "", "left out")]
    write_json(tmp_path / "project-1-later.json", tasks)
    with pytest.raises(ZooError, match="could each be"):
        load_dataset(tmp_path)


def test_label_studios_short_form(tmp_path):
    image(tmp_path / "a.jpg")
    task = {"image": "s3://bucket/a.jpg", "annotation_id": 3, "label": [CAT_IN_PER_CENT | {"original_width": 100}]}
    assert objects(load_dataset(write_json(tmp_path / "min.json", [task]))) == {"a.jpg": CAT}


def via_file(folder, attributes, encoding="utf-8", version=2):
    image(folder / "a.jpg")
    shapes = [
        {"name": "rect", "x": "10", "y": 20, "width": "30", "height": 40},
        {"name": "polygon", "all_points_x": [0, 10, 10], "all_points_y": [0, 0, 10]},
        {"name": "ellipse", "cx": 50, "cy": 40, "rx": 10, "ry": 5, "theta": np.pi / 2},
    ]
    regions = [{"shape_attributes": shape, "region_attributes": attributes} for shape in shapes]
    entries = {"a.jpg123": {"filename": "a.jpg", "regions": regions if version == 2 else dict(enumerate(regions))}}
    return write_json(folder / "via.json", {"_via_img_metadata": entries} if version == 2 else entries, encoding)


@AS_PEOPLE_SAVE
@pytest.mark.parametrize(
    ("attributes", "version", "name"),
    [({}, 1, "object"), ({"animal": {"cat": True}}, 2, "cat"), ({"Class": "cat", "note": "blurred"}, 2, "cat")],
)
def test_via(tmp_path, encoding, attributes, version, name):
    for split in ("train", "val"):
        via_file(tmp_path / split, attributes, encoding, version)
    dataset = load_dataset(tmp_path)
    boxes = [[10, 20, 40, 60], [0, 0, 10, 10], [45, 30, 55, 50]]
    assert objects(dataset, "val") == objects(dataset) == {"a.jpg": [(name, box) for box in boxes]}
    assert dataset.faults == [] and dataset.records[1].path.parent.name == "val"


def test_vias_class_is_not_guessed(tmp_path):
    with pytest.raises(ZooError, match="any of animal, colour could hold the class"):
        load_dataset(via_file(tmp_path, {"animal": "cat", "colour": "red"}))


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "I;16"])
def test_a_folder_of_instance_masks_as_in_penn_fudan(tmp_path, mode):
    values = np.zeros((80, 100), np.uint8)
    values[20:60, 10:40], values[0:5, 90:100] = 1, 2
    for name in ("Ped1", "Ped2"):
        image(tmp_path / f"PNGImages/{name}.png")
    text(tmp_path / "Annotation/Ped1.txt", "# Compatible with PASCAL Annotation Version 1.00\nImage filename : a")
    text(tmp_path / "added-object-list.txt", "% Each line lists an object\n")
    (tmp_path / "PedMasks").mkdir()
    Image.fromarray(values).convert(mode).save(tmp_path / "PedMasks/Ped1_mask.PNG")
    dataset = load_dataset(tmp_path)
    assert objects(dataset) == {"Ped1.png": [("object", [10, 20, 40, 60]), ("object", [90, 0, 100, 5])]}
    assert (dataset.records[0].mask(0) == (values == 1)).all() and faults(dataset) == [("Ped2.png", "", "left out")]


def test_a_smoothed_mask_and_one_whose_image_is_in_another_split_are_named(tmp_path):
    square = Image.fromarray(np.pad(np.full((10, 10), 255, np.uint8), 10))
    for name, resampling in (("train/1", 0), ("train/2", Image.Resampling.BILINEAR), ("val/1", 0)):
        folder, stem = (tmp_path / name).parent, name[-1]
        image(tmp_path / f"train/images/{stem}.jpg")
        (folder / "masks").mkdir(parents=True, exist_ok=True)
        square.resize((100, 80), resampling).save(folder / f"masks/{stem}.png")
    dataset = load_dataset(tmp_path)
    assert [len(record.labels) for record in dataset.records] == [1]
    assert [name for name, _, action in faults(dataset) if action == "image skipped"] == ["1.png", "2.png"]


def test_a_leftover_xml_file_does_not_hide_labelmes(tmp_path):
    shapes = [{"label": "cat", "shape_type": "rectangle", "points": [[10, 20], [40, 60]]}]
    for name in "ab":
        write_json(image(tmp_path / f"{name}.jpg").with_suffix(".json"), {"shapes": shapes, "imagePath": ""})
    text(tmp_path / "a.xml", "<annotation/>")
    dataset = load_dataset(tmp_path)
    assert objects(dataset) == {"a.jpg": CAT, "b.jpg": CAT} and faults(dataset) == [("a.xml", "", "not read")]
