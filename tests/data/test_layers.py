"""Polygons from QuPath and QGIS, and polygons of any format that leave their image."""

import json

import numpy as np
import pytest
import shapely
import tifffile
from label_writers import UTM, feature, geojson, on_map, save, save_map, vector_file
from made_files import CAT, coco, faults, image, objects, text
from support import command, mini_file, photo

from zoo.data import load_dataset
from zoo.errors import ZooError
from zoo.media.images import read_image

GREY = np.full((200, 200, 3), 128, np.uint8)
BOX = (10, 20, 40, 60)
STRIP = [(-100, 0), (10, 110), (0, 120), (-110, 10)]
BEYOND_A_CORNER = [(-50, 30), (30, -50), (20, -60), (-60, 20)]


def write_polygons(top, data_format, polygons):
    save(top / "a.png", GREY)
    if data_format == "geojson":
        geojson(top / "a.geojson", [feature(shapely.Polygon(points), label="cat") for points in polygons])
    elif data_format == "labelme":
        shapes = [{"label": "cat", "points": points} for points in polygons]
        text(top / "a.json", json.dumps({"shapes": shapes, "imagePath": "a.png"}))
    elif data_format == "yolo":
        text(top / "classes.txt", "cat")
        text(top / "a.txt", "\n".join(" ".join(map(str, [0, *np.ravel(points) / 200])) for points in polygons))
    else:
        corners = [(np.min(points, 0).tolist(), np.ptp(points, axis=0).tolist()) for points in polygons]
        rows = [
            {"segmentation": [np.ravel(p).tolist()], "bbox": a + b} for p, (a, b) in zip(polygons, corners, strict=True)
        ]
        coco(top / "labels.json", rows, images=[{"file_name": "a.png", "width": 200, "height": 200}])


@pytest.mark.parametrize("data_format", ["geojson", "labelme", "yolo", "coco"])
def test_a_polygon_that_leaves_the_image_gets_the_box_of_the_part_inside(tmp_path, data_format):
    write_polygons(tmp_path, data_format, [STRIP, BEYOND_A_CORNER])
    dataset = load_dataset(tmp_path)
    assert objects(dataset) == {"a.png": [("cat", [0, 100, 10, 120])]}
    assert dataset.records[0].mask(0).sum() == pytest.approx(100, abs=12)
    assert dataset.faults[-1].action in ("object skipped", "left out")


@pytest.mark.parametrize("data_format", ["geojson", "labelme", "coco"])
def test_a_polygon_may_reach_far_outside_and_cross_itself(tmp_path, data_format):
    write_polygons(
        tmp_path,
        data_format,
        [[(100, 50), (50_000, 50), (50_000, 70), (100, 70)], [(-20, 0), (60, 40), (60, 0), (-20, 40)]],
    )
    assert objects(load_dataset(tmp_path)) == {"a.png": [("cat", [100, 50, 200, 70]), ("cat", [0, 0, 60, 40])]}


def test_a_turned_box_that_leaves_the_image_gets_the_box_of_the_part_inside(tmp_path):
    save(tmp_path / "a.png", GREY)
    box = '<box label="cat" xtl="-100" ytl="95" xbr="100" ybr="105" rotation="45"/>'
    text(tmp_path / "annotations.xml", f'<annotations><image name="a.png">{box}</image></annotations>')
    assert load_dataset(tmp_path).records[0].boxes[0] == pytest.approx([0, 92.93, 74.25, 174.25], abs=0.01)


@pytest.mark.parametrize("reach", [0.3, 5])
def test_the_edge_of_a_neighbours_object_does_not_make_a_map_labelled(tmp_path, reach):
    save_map(tmp_path / "west.tif", GREY)
    save_map(tmp_path / "east.tif", GREY, east=400_100)
    geojson(tmp_path / "trees.geojson", [feature(on_map((170, 20, 200 + reach, 60)), label="tree")], UTM)
    dataset = load_dataset(tmp_path)
    assert objects(dataset) == {"west.tif": [("tree", [170, 20, 200, 60])]}
    assert dataset.unlabelled == (tmp_path / "east.tif",)


def test_labelled_neighbours_each_get_their_part_of_an_object_but_no_sliver(tmp_path):
    save_map(tmp_path / "west.tif", GREY)
    save_map(tmp_path / "east.tif", GREY, east=400_100)
    boxes = (170, 20, 210, 60), (170, 100, 200.3, 140), (250, 20, 280, 60)
    geojson(tmp_path / "trees.geojson", [feature(on_map(box), label="tree") for box in boxes], UTM)
    assert objects(load_dataset(tmp_path))["east.tif"] == [("tree", [0, 20, 10, 60]), ("tree", [50, 20, 80, 60])]


@pytest.mark.parametrize("key", ["childObjects", "children", None])
@pytest.mark.parametrize("name", ["cat", None])
def test_qupaths_cells_are_the_objects_and_the_annotation_around_them_is_not(tmp_path, key, name):
    save(tmp_path / "a.png", GREY)
    cell = feature(shapely.box(*BOX), objectType="cell", **{"classification": {"name": name}} if name else {})
    region = feature(shapely.box(0, 0, 150, 150), objectType="annotation")
    if key:
        region["properties"] |= {key: [cell], "classification": {"name": "Tumor"}}
        root = {"type": "Feature", "geometry": None, "properties": {"objectType": "root", key: [region]}}
    geojson(tmp_path / "a.geojson", [root] if key else [region, cell])
    assert objects(load_dataset(tmp_path)) == {"a.png": [(name or "object", list(BOX))]}


def test_an_annotation_with_a_class_stays_an_object_when_it_holds_other_annotations(tmp_path):
    save(tmp_path / "a.png", GREY)
    tuft = feature(shapely.box(*BOX), objectType="annotation", classification={"name": "tuft"})
    whole = feature(shapely.box(0, 0, 90, 90), classification={"name": "glomerulus"}, childObjects=[tuft])
    geojson(tmp_path / "a.geojson", [whole])
    assert [name for name, _ in objects(load_dataset(tmp_path))["a.png"]] == ["glomerulus", "tuft"]


def on_plane(box, z, t=0):
    entry = feature(shapely.box(*box), classification={"name": "cat"})
    return entry | {"geometry": entry["geometry"] | {"plane": {"c": -1, "z": z, "t": t}}}


def test_each_object_stays_on_its_plane(tmp_path):
    pages = np.arange(6, dtype=np.uint8).reshape(2, 3, 1, 1) * np.ones((80, 100), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pages, imagej=True, metadata={"axes": "TZYX"})
    first = feature(shapely.box(1, 1, 9, 9), classification={"name": "cat"})
    geojson(tmp_path / "a.geojson", [on_plane(BOX, 1), first, on_plane((5, 5, 20, 20), 2, 1), on_plane(BOX, 7)])
    dataset = load_dataset(tmp_path)
    found = {int(read_image(record.source).max()): record.boxes.tolist() for record in dataset.records}
    assert found == {0: [[1, 1, 9, 9]], 1: [list(BOX)], 5: [[5, 5, 20, 20]]}
    assert faults(dataset) == [("a.geojson", "feature 4", "object skipped")]


def test_predictions_for_a_later_page_are_read_back_and_scored_on_it(tmp_path):
    tifffile.imwrite("a.tif", np.stack([np.zeros_like(photo()), np.zeros_like(photo()), photo()]), photometric="rgb")
    command("predict", mini_file(), "a.tif", "--format", "coco,geojson", "--threshold", 0.2)
    records = load_dataset("out/geojson").records
    assert [(record.page, len(record.labels) > 0) for record in records] == [(0, False), (1, False), (2, True)]
    for model in (mini_file(), "out/results.json"):
        command("eval", model, "--data", "out/geojson", "--json", "ap.json", "--report", "report")
        assert json.loads((tmp_path / "ap.json").read_text())["segm"]["AP50"] > 0.99


def test_the_class_is_that_of_the_column_class_and_1_is_the_same_as_1_point_0(tmp_path):
    save(tmp_path / "a.png", GREY)
    rows = [{"classification": "unclassified", "class": value} for value in (1, 1.0, "1.0", "oak", None)]
    geojson(tmp_path / "a.geojson", [feature(shapely.box(*BOX), **row) for row in rows])
    dataset = load_dataset(tmp_path)
    assert [name for name, _ in objects(dataset)["a.png"]] == ["1", "1", "1", "oak"]
    assert faults(dataset) == [("a.geojson", "feature 5", "object skipped")]


@pytest.mark.parametrize("crs", [None, "urn:ogc:def:crs:OGC:1.3:CRS84"])
def test_what_qgis_draws_below_the_axis_on_an_image_that_is_no_map_is_read(tmp_path, crs):
    image(tmp_path / "a.jpg")
    geojson(tmp_path / "a.geojson", [feature(shapely.box(10, -60, 40, -20), label="cat")], crs)
    assert objects(load_dataset(tmp_path)) == {"a.jpg": CAT}
    geojson(tmp_path / "a.geojson", [feature(shapely.box(18.4, -33.901, 18.401, -33.9), label="cat")], crs)
    with pytest.raises(ZooError, match=r"is not georeferenced|no image lies under"):
        load_dataset(tmp_path)


def test_a_geopackages_layers_are_its_classes(tmp_path):
    save_map(tmp_path / "scene.tif", GREY)
    vector_file(tmp_path / "work.gpkg", [on_map(BOX)], layer="cars")
    vector_file(tmp_path / "work.gpkg", [on_map((50, 10, 70, 30))], layer="trees")
    assert objects(load_dataset(tmp_path)) == {"scene.tif": [("cars", list(BOX)), ("trees", [50, 10, 70, 30])]}


def test_a_shapefile_in_another_system_is_projected_and_its_metadata_is_no_voc_file(tmp_path):
    from rasterio.warp import transform_geom

    save_map(tmp_path / "scene.tif", GREY)
    in_degrees = shapely.geometry.shape(transform_geom(UTM, "EPSG:4326", on_map(BOX)))
    vector_file(tmp_path / "crowns.shp", [in_degrees], "EPSG:4326", species=[3.0])
    text(tmp_path / "crowns.shp.xml", "<metadata/>")
    dataset = load_dataset(tmp_path)
    assert objects(dataset) == {"scene.tif": [("3", list(BOX))]} and dataset.faults == []


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("a.shp", lambda file: file.with_suffix(".dbf").unlink(), r"a\.dbf is missing"),
        ("a.shp", lambda file: file.write_text("<OGRVRTDataSource/>"), r"not that of a \.shp file"),
        ("a.gpkg", lambda file: file.write_bytes(file.read_bytes()[:5000]), "it is damaged"),
    ],
)
def test_a_damaged_vector_file_is_named_with_its_cause(tmp_path, name, damage, cause):
    save_map(tmp_path / "a.tif", GREY)
    damage(vector_file(tmp_path / name, [on_map(BOX)], label=["cat"]))
    with pytest.raises(ZooError, match=cause):
        load_dataset(tmp_path)
