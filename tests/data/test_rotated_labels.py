"""Rotated boxes in each label format. Corners are computed here, by each tool's own convention."""

import json
import math

import numpy as np
import pytest
import shapely
from label_writers import feature, geojson
from made_files import coco, faults, image, objects, text, voc, voc_object

import zoo
from zoo.boxes.rotated import corner_distance
from zoo.data import load_dataset, records
from zoo.data.image_hashes import fingerprint
from zoo.data.image_split import _crop_record
from zoo.data.masks import from_pixels, outline_points
from zoo.errors import ZooError

INSIDE = (50, 40, 40, 10, 30)  # x, y, width, height, and degrees clockwise
OVER_THE_BORDER = (90, 70, 50, 12, 115)
ROW = "10 20 40 20 40 60 10 60"


def corners(x, y, width, height, degrees):
    offsets = np.array([-width - height * 1j, width - height * 1j, width + height * 1j, -width + height * 1j]) / 2
    points = x + y * 1j + offsets * np.exp(1j * math.radians(degrees))
    return np.column_stack([points.real, points.imag])


def numbers(points):
    return " ".join(map(str, np.ravel(points)))


def assert_is(rotated_box, box):
    assert corner_distance(rotated_box, np.array([*box[:4], math.radians(box[4])])) < 1e-3


def as_dota(top, box):
    text(top / "labelTxt/a.txt", f"{numbers(corners(*box))} cat 0\n")


def as_yolo(top, box):
    text(top / "a.txt", f"0 {numbers(corners(*box) / (100, 80))}\n")
    text(top / "classes.txt", "cat")


def as_cvat(top, box):
    x, y, width, height, degrees = box
    sides = f'xtl="{x - width / 2}" ytl="{y - height / 2}" xbr="{x + width / 2}" ybr="{y + height / 2}"'
    shape = f'<box label="cat" {sides} rotation="{degrees}"/>'
    text(top / "annotations.xml", f'<annotations><image name="a.jpg">{shape}</image></annotations>')


def as_cvat_coco(top, box):
    x, y, width, height, degrees = box
    bbox = [x - width / 2, y - height / 2, width, height]
    coco(top / "a.json", [{"bbox": bbox, "segmentation": [], "attributes": {"rotation": degrees}}])


def as_cvat_voc(top, box):
    x, y, width, height, degrees = box
    more = f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
    voc(top / "a.xml", voc_object("cat", (x - width / 2, y - height / 2, x + width / 2, y + height / 2), more))


def as_label_studio(top, box):
    left, upper = corners(*box)[0]
    value = {"x": left, "y": upper / 0.8, "width": box[2], "height": box[3] / 0.8, "rotation": box[4]}
    result = [{"original_width": 100, "value": value | {"rectanglelabels": ["cat"]}}]
    text(top / "export.json", json.dumps([{"data": {"image": "a.jpg"}, "annotations": [{"result": result}]}]))


def as_rolabelimg(top, box):
    values = zip(("cx", "cy", "w", "h", "angle"), (*box[:4], math.radians(box[4])), strict=True)
    fields = "".join(f"<{tag}>{value}</{tag}>" for tag, value in values)
    voc(top / "a.xml", f"<object><type>robndbox</type><name>cat</name><robndbox>{fields}</robndbox></object>")


def as_labelme(top, box, kind="oriented_rectangle"):
    shape = {"label": "cat", "points": corners(*box).tolist(), "shape_type": kind}
    text(top / "a.json", json.dumps({"shapes": [shape], "imagePath": "a.jpg"}))


def as_x_anylabeling(top, box):
    as_labelme(top, box, "rotation")


def as_coco_polygon(top, box):
    coco(top / "a.json", [{"bbox": None, "segmentation": [corners(*box).ravel().tolist()]}])


def as_geojson(top, box):
    geojson(top / "a.geojson", [feature(shapely.Polygon(corners(*box)), label="cat")])


WITHOUT_MASKS = [as_cvat, as_cvat_coco, as_cvat_voc, as_label_studio, as_rolabelimg]
STATED = [as_dota, as_yolo, as_labelme, as_x_anylabeling, *WITHOUT_MASKS]


def written(top, write, box):
    image(top / "a.jpg")
    write(top, box)
    return load_dataset(top)


@pytest.mark.parametrize("box", [INSIDE, OVER_THE_BORDER])
@pytest.mark.parametrize("write", [*STATED, as_coco_polygon, as_geojson])
def test_a_rotated_box_keeps_its_angle_and_size_and_has_the_upright_box_of_its_visible_part(tmp_path, write, box):
    dataset = written(tmp_path, write, box)
    (record,) = dataset.records
    assert_is(record.rotated_boxes()[0], box)
    visible = shapely.Polygon(corners(*box)) & shapely.box(0, 0, 100, 80)
    assert record.boxes[0] == pytest.approx(visible.bounds, abs=1e-3)
    assert record.is_rotated.tolist() == [write in STATED] and dataset.has_orientations
    assert dataset.has_masks == (write not in WITHOUT_MASKS)
    assert write not in STATED or not dataset.faults


@pytest.mark.parametrize("write", [as_dota, as_cvat, as_coco_polygon])
def test_a_cut_through_an_image_moves_a_rotated_box_and_keeps_it_whole(tmp_path, write):
    (record,) = written(tmp_path, write, OVER_THE_BORDER).records
    assert_is(_crop_record(record, (88, 10, 100, 80)).rotated_boxes()[0], (2, 60, 50, 12, 115))
    assert _crop_record(record, (0, 0, 40, 80)).rotated_boxes().shape == (0, 5)


def test_only_an_oriented_runs_fingerprint_depends_on_the_angle(tmp_path):
    hashes = []
    for degrees in (30, -30):
        dataset = written(tmp_path, as_cvat, (50, 40, 40, 10, degrees))
        dataset.splits["val"] = []
        hashes.append((fingerprint(dataset), fingerprint(dataset, with_rotations=True)))
    assert hashes[0][0] == hashes[1][0] and hashes[0][1] != hashes[1][1]


def test_the_outline_of_run_lengths_has_the_hull_of_the_pixels():
    random = np.random.default_rng(0)
    masks = [random.random((4, 7)) < share for share in np.linspace(0.1, 1, 60)]
    for mask in filter(np.any, masks):
        rows, columns = np.nonzero(mask)
        pixels = shapely.union_all(shapely.box(columns, rows, columns + 1, rows + 1))
        assert shapely.multipoints(outline_points(from_pixels(mask), 4)).convex_hull.equals(pixels.convex_hull)


def test_a_masks_rectangle_is_found_without_decoding_it(tmp_path, monkeypatch):
    image(tmp_path / "a.jpg")
    mask = np.zeros((80, 100), bool)
    mask[np.arange(10, 40), np.arange(20, 50)] = True
    rle = {"size": [80, 100], "counts": from_pixels(mask).decode()}
    (record,) = load_dataset(coco(tmp_path / "a.json", [{"segmentation": rle}])).records
    monkeypatch.delattr(records, "to_pixels")
    assert_is(record.rotated_box(0), (35, 25, 30 * 2**0.5, 2**0.5, 45))


@pytest.mark.parametrize(
    "rows",
    [
        ["0.1 0.1 0.4 0.1 0.4 0.6 0.1 0.6"],  # upright
        ["0.5 0.1 0.9 0.8 0.5 0.6 0.1 0.8"],  # a dart
        [numbers(corners(*INSIDE) / (100, 80)), "0.1 0.1 0.4 0.1 0.4 0.6"],
    ],
)
def test_yolo_polygons_that_are_not_all_like_oriented_boxes_stay_plain(tmp_path, rows):
    image(tmp_path / "a.jpg")
    text(tmp_path / "a.txt", "".join(f"0 {row}\n" for row in rows))
    (record,) = load_dataset(tmp_path).records
    assert record.has_mask.tolist() == [True] * len(rows) and not record.is_rotated.any()


def dota(top, content, name="a", folder="labelTxt"):
    image(top / f"images/{name}.jpg")
    return text(top / folder / f"{name}.txt", content)


def test_dota_names_may_have_spaces_and_flags_may_be_absent(tmp_path):
    endings = ["ship", "ship 1", "ship\t2", "small  vehicle", "small vehicle 0", "Boeing 737", "7 0"]
    dota(tmp_path, "\ufeffimagesource:GF\ngsd:0.5\n\n" + "".join(f"{ROW} {ending}\n" for ending in endings))
    dataset = load_dataset(tmp_path)
    names = [name for name, _ in objects(dataset)["a.jpg"]]
    assert names == ["ship"] * 3 + ["small vehicle"] * 2 + ["Boeing 737", "7"] and not dataset.faults
    assert np.flatnonzero(dataset.records[0].crowd).tolist() == [1, 2]


def test_a_dota_quadrilateral_gets_its_smallest_rectangle_in_any_order_of_corners(tmp_path):
    dota(tmp_path, "10 20 50 20 45 30 15 30 ship 0\n10 20 50 20 15 30 45 30 ship 0")
    (record,) = load_dataset(tmp_path).records
    assert record.rotated_boxes() == pytest.approx(np.array([[30, 25, 40, 10, 0]] * 2))
    assert (record.mask(0) == record.mask(1)).all()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("10 20 40 60 ship 0", "6 fields"),
        ("10 20 40 20 40 nan 10 60 ship 0", "finite"),
        (f"{ROW} ship 0.93", "flag is 0.93"),
        ("10 10 20 20 30 30 40 40 ship 0", "no area"),
        (".1 .2 .4 .2 .4 .6 .1 .6 ship 0", "fractions"),
    ],
)
def test_a_bad_dota_line_is_skipped_with_its_cause(tmp_path, line, cause):
    dota(tmp_path, f"{line}\n{ROW} ship 0", folder="images")
    dataset = load_dataset(tmp_path)
    assert faults(dataset) == [("a.txt", "line 1", "object skipped")] and cause in dataset.faults[0].cause
    assert len(dataset.records[0].labels) == 1


def test_a_file_in_dotas_folder_that_has_commas_is_refused_as_dota(tmp_path):
    dota(tmp_path, f"{ROW} ship 0".replace(" ", ","))
    with pytest.raises(
        ZooError, match="line 1: it has 1 field, and needs eight coordinates and a class between spaces"
    ):
        load_dataset(tmp_path)


def test_empty_dota_files_are_background_but_a_test_split_of_them_is_unlabelled(tmp_path):
    for split, name, content in [("trainval", "a", f"{ROW} 3 0"), ("trainval", "b", ""), ("test", "a", "")]:
        dota(tmp_path / split, content, name, "annfiles")
    dataset = load_dataset(tmp_path)
    assert dataset.formats == ("DOTA",) and list(dataset.splits) == ["train"]
    assert objects(dataset) == {"a.jpg": [("3", [10, 20, 40, 60])], "b.jpg": []}
    assert [fault.action for fault in dataset.faults] == ["split not used"]


@pytest.mark.parametrize("path", ["", "data.yaml"])
def test_roboflows_dota_export_is_read_despite_its_yaml(tmp_path, path):
    for split in ("train", "valid"):
        dota(tmp_path / split, f"{ROW} ship 0")
    text(tmp_path / "data.yaml", "train: train/images\nval: valid/images\nnames: [ship]")
    dataset = load_dataset(tmp_path / path)
    assert dataset.formats == ("DOTA",) and list(dataset.splits) == ["train", "val"] and not dataset.faults


def test_two_versions_of_dotas_labels_are_refused_and_each_can_be_named(tmp_path):
    dota(tmp_path, f"{ROW} ship 0", folder="labelTxt-v1.0")
    dota(tmp_path, f"{ROW} crane 0", folder="labelTxt-v1.5")
    with pytest.raises(ZooError, match=r"are both for a\.jpg"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path / "labelTxt-v1.5").labels.names[1:] == ("crane",)


def test_a_folder_with_yolo_labels_too_is_read_as_yolo_unless_dota_is_named(tmp_path):
    dota(tmp_path, f"{ROW} ship 0")
    text(tmp_path / "labels/a.txt", "0 0.5 0.5 0.2 0.2")
    assert load_dataset(tmp_path).formats == ("YOLO",)
    assert load_dataset(tmp_path, data_format="dota").formats == ("DOTA",)


def test_check_counts_and_draws_rotated_boxes_and_suggests_an_oriented_model(tmp_path):
    written(tmp_path, as_cvat, INSIDE)
    summary = zoo.check(tmp_path)
    assert summary["splits"]["train"]["rotated"] == 1 and "orientedrcnn" in str(summary)
    assert "orientedrcnn" not in str(zoo.check(tmp_path, model="orientedrcnn_resnet18_fpn_lite"))
    sheet = np.asarray(summary.contact_sheet)[4:, 4:].astype(int)  # four times as large, after a gap
    is_drawn = np.ptp(sheet, axis=2) > 30
    x, y = (4 * corners(*INSIDE)[2:].mean(0)).round().astype(int)
    assert is_drawn[y - 2 : y + 3, x - 2 : x + 3].any()
    x, y = (4 * corners(*INSIDE).max(0)).round().astype(int)
    assert not is_drawn[y - 5 : y + 5, x - 5 : x + 5].any()


def test_the_ships_are_read_with_their_splits(shared):
    dataset = load_dataset(shared / "data/ships")
    counts = {split: sum(int(record.is_rotated.sum()) for record in own) for split, own in dataset.splits.items()}
    assert counts == {"train": 663, "val": 249} and not dataset.faults
