"""Answers on the map, and in metres or microns."""

import csv
import json
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import tifffile
from drawn_bands import disc_feature, write_features
from made_files import faults, objects
from PIL import Image
from rasterio import features, warp
from support import command, mini_file, photo, python, refusal

import zoo
from zoo.data import load_dataset
from zoo.media.georeference import LON_LAT, Georeference, georeference_of, parse_crs
from zoo.media.outlines import rings_of
from zoo.outputs.geojson import _geometry

UTM = rasterio.Affine(0.5, 0, 435_000, 0, -0.5, 3_778_000)


def a_map(name="a.tif", crs="EPSG:32611", transform=UTM):
    with rasterio.open(name, "w", "GTiff", 512, 375, 3, crs, transform, "uint8") as file:
        file.write(photo().transpose(2, 0, 1))
    return name


def predicted(path, format, *options):
    command("predict", mini_file("mask"), path, "--format", format, "--threshold", 0.2, "--no-pictures", *options)
    expected = zoo.Predictor(mini_file("mask"), score_threshold=0.2)(path)
    assert len(expected)
    return expected


def rows():
    return list(csv.DictReader(Path("out/results.csv").read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32611", rasterio.Affine(0.4, -0.3, 435_000, -0.3, -0.4, 3_778_000)),
        ("EPSG:4326", rasterio.Affine(1e-6, 0, 8.5, 0, -1e-6, 47.3)),
        ("+proj=laea +lat_0=34 +lon_0=-117 +datum=WGS84", rasterio.Affine(0.1, 0, 50, 0, -0.1, 70)),
    ],
)
def test_gdal_lays_a_maps_outlines_on_its_masks_and_they_are_a_data_set(crs, transform):
    masks = predicted(a_map(crs=crs, transform=transform), "geojson").pasted_masks()
    document = json.loads(Path("out/geojson/a.geojson").read_text())
    stated = document.get("crs", {"properties": {"name": "OGC:CRS84"}})["properties"]["name"]
    (record,) = load_dataset("out/geojson").records
    for index, (feature, mask) in enumerate(zip(document["features"], masks, strict=True)):
        geometry = warp.transform_geom(stated, crs, feature["geometry"])
        np.testing.assert_array_equal(features.rasterize([geometry], mask.shape, transform=transform), mask)
        assert feature["properties"]["class"] == "person"
        assert (record.mask(index) != mask).sum() <= 0.01 * mask.sum()


def test_any_other_image_gets_annotations_in_pixels_as_qupath_reads_them():
    Image.fromarray(photo()).save("a.png")
    expected = predicted("a.png", "geojson")
    feature = json.loads(Path("out/geojson/a.geojson").read_text())["features"][0]
    measurements = {"score": pytest.approx(expected.scores[0], abs=1e-4)}
    assert feature["properties"] == {
        "objectType": "annotation",
        "classification": {"name": "person"},
        "measurements": measurements,
    }
    np.testing.assert_array_equal(features.rasterize([feature["geometry"]], (375, 512)), expected.pasted_masks()[0])


def test_holes_and_parts_are_rings_that_close_and_turn_as_the_standard_says():
    mask = np.zeros((9, 12), bool)
    mask[1:8, 1:8], mask[3:5, 3:5], mask[2, 10] = True, False, True
    geometry = _geometry(rings_of(np.s_[0:9, 0:12], mask), None)
    (outer, hole), (speck,) = geometry["coordinates"]
    np.testing.assert_array_equal(features.rasterize([geometry], mask.shape), mask)
    for ring, sign in ((outer, 1), (hole, -1), (speck, 1)):
        x, y = np.transpose(ring)
        assert ring[0] == ring[-1] and sign * (x[:-1] @ y[1:] - y[:-1] @ x[1:]) > 0


def microscope(**options):
    tifffile.imwrite("a.tif", photo(), **options)
    return "a.tif"


@pytest.mark.parametrize(
    ("save", "options", "size", "unit"),
    [
        (a_map, [], (0.5, 0.5), "m"),
        (a_map, ["--pixel-size", "2 ft"], (2, 2), "ft"),
        (
            lambda: a_map(crs="EPSG:2229", transform=rasterio.Affine(1, 0, 6.5e6, 0, -1, 1.8e6)),
            [],
            (0.3048, 0.3048),
            "m",
        ),
        # At 60° north, Web Mercator's metres and a degree of longitude are half as long as at the equator.
        (lambda: a_map(crs="EPSG:3857", transform=rasterio.Affine(1, 0, 0, 0, -1, 8_399_738)), [], (0.5, 0.5), "m"),
        (lambda: a_map(crs="EPSG:4326", transform=rasterio.Affine(1e-5, 0, 0, 0, -1e-5, 60)), [], (0.558, 1.114), "m"),
        (lambda: microscope(imagej=True, resolution=(4, 2), metadata={"unit": "micron"}), [], (0.25, 0.5), "µm"),
        (
            lambda: microscope(imagej=True, resolution=(4, 0.002), metadata={"unit": "um", "yunit": "nm"}),
            [],
            (0.25, 0.5),
            "µm",
        ),
        (
            lambda: microscope(
                ome=True, metadata={"PhysicalSizeX": 0.3, "PhysicalSizeY": 300, "PhysicalSizeYUnit": "nm"}
            ),
            [],
            (0.3, 0.3),
            "µm",
        ),
        (
            lambda: microscope(description="Aperio Image Library |AppMag = 20|MPP = 0.4990", metadata=None),
            [],
            (0.499, 0.499),
            "µm",
        ),
        (microscope, ["--pixel-size", "0.3x0.4um"], (0.3, 0.4), "µm"),
    ],
)
def test_the_csv_gives_lengths_and_areas_in_the_files_units(save, options, size, unit):
    expected = predicted(save(), "csv", *options)
    row = rows()[0]
    x1, y1, x2, y2 = expected.boxes[0].tolist()
    in_pixels = [float(row[key]) for key in ("centre_x", "centre_y", "width", "height")]
    assert in_pixels == pytest.approx([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1], abs=0.02)
    in_units = [float(row[f"{key}_in_units"]) for key in ("width", "height", "mask_area")]
    area = expected.pasted_masks()[0].sum() * size[0] * size[1]
    assert row["unit"] == unit and in_units == pytest.approx(
        [(x2 - x1) * size[0], (y2 - y1) * size[1], area], rel=0.005
    )


def test_a_resolution_for_printing_is_no_pixel_size_and_a_size_needs_its_unit():
    predicted(microscope(resolution=(300, 300), resolutionunit="inch"), "csv")
    assert not {"unit", "map_x"} & set(rows()[0])
    assert "a number and a unit" in refusal("predict", mini_file(), "a.tif", "--format", "csv", "--pixel-size", "0.3")


def test_without_rasterio_a_map_is_not_written_as_if_it_were_none():
    arguments = ["predict", mini_file("mask"), a_map(), "--format", "geojson"]
    done = python("import zoo.cli; zoo.cli.main()", *arguments, without=["rasterio"], check=False)
    assert "a.tif: reading its georeference needs rasterio: install 'rcnn-zoo[geo]'" in done.stderr


def square(x, y, side=10, **properties):
    ring = [[x, y, 0], [x + side, y, 0], [x + side, y - side, 0], [x, y - side, 0], [x, y, 0]]
    return {"type": "Feature", "properties": properties, "geometry": {"type": "MultiPolygon", "coordinates": [[ring]]}}


@pytest.mark.parametrize("crs", ["urn:ogc:def:crs:EPSG::32611", None, "degrees"])
def test_one_file_from_qgis_labels_every_map_that_it_lies_on(tmp_path, crs):
    for name, east in (("a.tif", 0), ("b.tif", 1000), ("unlabelled.tif", 2000)):
        a_map(name, transform=rasterio.Affine(0.5, 0, 435_000 + east, 0, -0.5, 3_778_000))
    found = [square(435_010, 3_777_990, Class="tree"), square(436_020, 3_777_990, Class="roof")]
    found += [square(450_000, 3_777_990, Class="tree"), square(435_030, 3_777_990, Class=None)]
    if crs == "degrees":
        found = [
            each | {"geometry": warp.transform_geom("EPSG:32611", "OGC:CRS84", each["geometry"])} for each in found
        ]
    found.append({"type": "Feature", "properties": {}, "geometry": {"type": "Point", "coordinates": [0, 0]}})
    members = {"crs": {"type": "name", "properties": {"name": crs}}} if crs and crs != "degrees" else {}
    write_features(tmp_path / "labels.geojson", found, **members)
    dataset = load_dataset(tmp_path)
    assert objects(dataset) == {"a.tif": [("tree", [20, 20, 40, 40])], "b.tif": [("roof", [40, 20, 60, 40])]}
    assert [fault[1:] for fault in faults(dataset)] == [
        ("feature 5", "object skipped"),
        ("", "left out"),
        ("feature 4", "object skipped"),
    ]


def test_labels_that_do_not_fit_their_image_name_the_cause(tmp_path):
    write_features(tmp_path / "a.geojson", [disc_feature(50, 50, 20)])
    a_map()
    assert "no image lies under 1 of its 1 feature;" in refusal("check", "--data", "a.geojson")
    write_features(tmp_path / "a.geojson", [square(0, 0)], crs={"properties": {"name": "other/file.wkt"}})
    assert "not a code such as EPSG:32611" in refusal("check", "--data", "a.geojson")
    microscope()
    write_features(tmp_path / "a.geojson", [square(0, 0)], crs={"properties": {"name": "EPSG:32611"}})
    assert "a.tif is not georeferenced" in refusal("check", "--data", "a.geojson")


def test_voc_holds_the_boxes_and_reads_back():
    Image.fromarray(photo()).save("a.png")
    expected = predicted("a.png", "voc")
    assert objects(load_dataset("out/voc")) == {"a.png": [("person", box) for box in expected.boxes.round().tolist()]}


MARS = "+proj=eqc +R=3396190 +units=m"
ED50_BY_SHIFT = "+proj=utm +zone=33 +ellps=intl +towgs84=-87,-98,-121"
LOCAL = 'LOCAL_CS["Site grid",UNIT["metre",1]]'


@pytest.mark.full
@pytest.mark.parametrize("crs", [LOCAL, MARS, "+proj=longlat +R=3396190", None, ED50_BY_SHIFT, "EPSG:2193+7839"])
def test_geojson_states_the_maps_own_crs_for_gdal_and_for_us(crs):
    transform = rasterio.Affine(0.01, 0, 20, 0, -0.01, 40)  # which could pass for degrees
    masks = predicted(a_map(crs=crs, transform=transform), "geojson").pasted_masks()
    document = json.loads(Path("out/geojson/a.geojson").read_text())
    geometry = document["features"][0]["geometry"]
    np.testing.assert_array_equal(features.rasterize([geometry], (375, 512), transform=transform), masks[0])

    place = georeference_of("a.tif")
    assert place.is_on_earth == (crs in (ED50_BY_SHIFT, "EPSG:2193+7839"))
    point = np.array([[10.0, 20.0]])
    for text in (document["crs"]["properties"]["name"], pyogrio.read_info("out/geojson/a.geojson")["crs"]):
        stated = parse_crs(text)
        assert not Georeference(place.matrix, stated).is_on_earth or place.is_on_earth
        np.testing.assert_allclose(place.to_pixels(place.to_map(point), stated), point, atol=0.01)
        if place.is_on_earth:
            in_degrees = Georeference(place.matrix, stated).to_map(point, LON_LAT)
            np.testing.assert_allclose(in_degrees, place.to_map(point, LON_LAT), atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    ("crs", "transform", "area"),
    [
        ("EPSG:32611", rasterio.Affine(0.5, 0.3, 435_000, 0, -0.5, 3_778_000), 0.25),
        ("EPSG:3857", rasterio.Affine(1, 0.6, 0, 0, -1, 8_399_738), 0.251),
        (MARS, rasterio.Affine(2, 0, 0, 0, -2, 0), 4),
    ],
)
def test_areas_are_true_on_a_sheared_map_and_on_mars(crs, transform, area):
    predicted(a_map(crs=crs, transform=transform), "csv")
    row = rows()[0]
    assert float(row["mask_area_in_units"]) / int(row["mask_area"]) == pytest.approx(area, rel=0.002)


def predict_pages(format):
    command("predict", mini_file("mask"), "a.tif", "--format", format, "--threshold", 0.6, "--no-pictures")


def test_each_series_has_its_own_pixel_size():
    with tifffile.TiffWriter("a.tif", ome=True) as file:
        for side in (1.0, 0.25):
            file.write(photo(), metadata={"PhysicalSizeX": side, "PhysicalSizeY": side})
    predict_pages("csv")
    assert {row["frame"]: float(row["mask_area_in_units"]) / int(row["mask_area"]) for row in rows()} == pytest.approx(
        {"0": 1, "1": 0.0625}, rel=1e-4
    )


def test_a_pages_geojson_names_its_image_and_its_plane():
    stack = np.zeros((2, 3, 375, 512, 3), np.uint8)
    stack[1, 2] = photo()
    tifffile.imwrite("a.tif", stack, imagej=True, metadata={"axes": "TZYXS"})
    predict_pages("geojson")
    document = json.loads(Path("out/geojson/a_000005.geojson").read_text())
    assert (document["image"], document["page"]) == ("../../a.tif", 5)
    assert [each["geometry"]["plane"] for each in document["features"]] == [{"c": -1, "z": 2, "t": 1}]
