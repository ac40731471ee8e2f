"""Label images: in memory, as `--format labels`, and read back as a dataset."""

import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from hand_results import LABELS, result_of
from PIL import Image
from support import ASTRONAUT, command, mini_file, photo, refusal

import zoo
from zoo.data import load_dataset
from zoo.earlier import FileGuard
from zoo.inference import result_masks
from zoo.media import masks
from zoo.media.label_files import write_label_tiff
from zoo.media.pixel_sizes import microscope_pixel_sizes
from zoo.outputs.formats import OutputOptions
from zoo.outputs.output_folder import OutputFolder
from zoo.registry.catalogue import find_spec
from zoo.registry.metadata import Metadata

OPTIONS = ["--format", "labels", "--threshold", 0.2, "--no-pictures"]
APART = [[0, 0, 10, 10], [20, 20, 40, 40], [50, 5, 70, 25]]


def predict(*arguments):
    command("predict", mini_file("mask"), *arguments, *OPTIONS)


def detected(source):
    return zoo.Predictor(mini_file("mask"), score_threshold=0.2)(source)


def write(classes=None, **results):
    """Write hand-made results as `predict --format labels` does, each for an image named by its keyword."""
    sources = [Path(f"{stem}.png") for stem in results]
    metadata = Metadata(
        "hand", find_spec("maskrcnn_resnet18_fpn_lite").override({"num_classes": len(LABELS.names)}), LABELS
    )
    Path("out").mkdir()
    options = OutputOptions(["labels"], False, False, classes)
    folder = OutputFolder(FileGuard(Path("out"), False, sources), sources, metadata, options, {})
    for source, result in zip(sources, results.values(), strict=True):
        Image.fromarray(photo(*result.image_size)).save(source)
        folder.write(replace(result, _source=source))
    folder.close()


def read_back():
    """Return the dataset, and the classes of each image's objects."""
    dataset = load_dataset("out/labels")
    names = {record.path.stem: [dataset.labels.names[label] for label in record.labels] for record in dataset.records}
    return dataset, names


def test_a_round_of_plain_masks_is_not_split_from_a_named_class_in_silence():
    for folder, pixels in {
        "images": photo(40, 50),
        "masks": np.pad(np.ones((10, 10), np.uint8), ((15, 15), (20, 20))),
    }.items():
        Path("plain", folder).mkdir(parents=True)
        Image.fromarray(pixels).save(f"plain/{folder}/a.png")
    command("predict", mini_file("mask"), ASTRONAUT, "--format", "labels")
    assert "--labels" in str(load_dataset(["plain", "out/labels"]).faults)
    named = load_dataset(["plain", "out/labels"], class_names=["person"])
    assert named.labels.names[1:] == ("person",) and "--labels" not in str(named.faults)


def paint_a_new_object(path):
    """Edit a label image as napari does, which keeps none of its tags."""
    ids = tifffile.imread(path).astype(np.int64)
    ids[50:, :10] = 9
    tifffile.imwrite(path, ids)


def test_an_overlap_goes_to_the_higher_score_and_ids_follow_the_rows():
    boxes = [[0, 0, 20, 10], [10, 0, 30, 10], [12, 2, 18, 8], [25, 0, 40, 10]]
    labels = result_of(boxes, scores=[0.7, 0.9, 0.8, 0.9]).label_image()
    assert labels.dtype == np.int32 and not labels[10:].any()
    assert list(labels[5, :41]) == [1] * 10 + [2] * 20 + [4] * 10 + [0]
    assert not result_of([]).label_image().any()


@pytest.mark.parametrize("kind", ["cells", "too large to paste", "pasted"])
def test_strips_join_into_the_pasted_masks(kind, monkeypatch):
    result = zoo.Predictor(mini_file("mask"), score_threshold=0.05)(photo())
    pasted = result.pasted_masks()
    expected = np.where(pasted.any(0), pasted.argmax(0) + 1, 0)
    monkeypatch.setattr(result_masks, "STRIP_PIXELS", 37 * 512)
    if kind == "too large to paste":
        monkeypatch.setattr(masks, "MAX_PASTED_PIXELS", 0)
    if kind == "pasted":
        result = replace(result, masks=pasted)
    # A pixel whose probability is within rounding of one half may fall on either side.
    assert pasted.sum(0).max() > 1 and (result.label_image() != expected).sum() <= 2


def test_a_large_label_image_is_written_in_a_fraction_of_its_memory(monkeypatch):
    monkeypatch.setattr(result_masks, "STRIP_PIXELS", 100_000)
    result = result_of([[100, 100, 200, 200], [0, 0, 400, 10_000]], size=(10_000, 500), source="unread.tif")
    write_label_tiff(Path("warm.tif"), result_of([])._label_strips(), (60, 80))  # which imports what it needs
    tracemalloc.start()
    write_label_tiff(Path("a.tif"), result._label_strips(), result.image_size)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    ids = tifffile.imread("a.tif")
    assert peak < ids.nbytes / 5 and (ids == 1).sum() == 100**2
    np.testing.assert_array_equal(ids, result.label_image())
    assert (ids > 0).sum() == pytest.approx(400 * 10_000, rel=0.001)


def test_classes_and_masks_read_back_even_if_objects_are_in_pieces():
    # Without a class file, values with several regions each would be read as classes.
    stripes = np.zeros((2, 60, 80), bool)
    stripes[0, :20, ::10], stripes[1, 30:, ::10] = True, True
    in_pieces = replace(result_of([[0, 0, 80, 20], [0, 30, 80, 60]], labels=[3, 3]), masks=stripes)
    results = {"a": result_of(APART, labels=[3, 1, 2]), "b.ome": in_pieces, "c": in_pieces[0], "d": result_of([])}
    write(**results)
    dataset, names = read_back()
    assert dataset.labels.names == LABELS.names and dataset.faults == []
    assert names == {stem: result.names for stem, result in results.items()}
    for record in dataset.records:
        for index, mask in enumerate(results[record.path.stem].pasted_masks()):
            np.testing.assert_array_equal(record.mask(index), mask)
    assert len(load_dataset("out").records) == 4


def test_with_one_class_new_objects_and_images_have_it():
    write(["cell"], a=result_of(APART), b=result_of(APART))
    paint_a_new_object("out/labels/masks/a.tif")
    Path("out/labels/masks/b.classes.json").unlink()
    dataset, names = read_back()
    assert names == {"a": ["cell"] * 4, "b": ["cell"] * 3} and dataset.faults == []


def test_with_several_classes_an_object_or_an_image_without_one_is_reported():
    write(a=result_of(APART), b=result_of(APART))
    paint_a_new_object("out/labels/masks/a.tif")
    Path("out/labels/masks/b.classes.json").unlink()
    dataset, names = read_back()
    assert names == {"a": ["cell"] * 3}
    assert [(fault.file.name, fault.id, fault.action) for fault in dataset.faults] == [
        ("b.tif", "", "image skipped"),
        ("a.tif", "value 9", "object skipped"),
    ]
    file = Path("out/labels/masks/a.classes.json")
    document = json.loads(file.read_bytes())
    document["objects"]["9"] = "mitosis"
    file.write_text(json.dumps(document))
    assert read_back()[1] == {"a": ["cell"] * 3 + ["mitosis"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"objects": {', "not valid JSON"),
        ('{"objects": {"one": "cell"}}', "a class name for each id"),
        ('{"objects": {"1": 2}}', "a class name for each id"),
        ('{"objects": {}, "classes": "cell"}', "a list of names"),
        ('{"format_version": 2}', "Upgrade rcnn-zoo"),
    ],
)
def test_a_faulty_class_file_is_named_and_its_image_skipped(text, cause):
    write(a=result_of(APART), b=result_of(APART))
    Path("out/labels/masks/b.classes.json").write_text(text)
    dataset, names = read_back()
    (fault,) = dataset.faults
    assert list(names) == ["a"] and fault.file.name == "b.classes.json" and cause in fault.cause


def test_each_page_gets_a_file_with_the_pixel_size_and_reads_back():
    pages = np.stack([photo(), photo()[:, ::-1]])
    tifffile.imwrite("a.tif", pages, imagej=True, resolution=(4, 2), metadata={"unit": "um"})
    predict("a.tif")
    for record, result in zip(load_dataset("out/labels").records, detected("a.tif"), strict=True):
        path = Path(f"out/labels/masks/a_{result.frame:06}.tif")
        np.testing.assert_array_equal(tifffile.imread(path), result.label_image())
        np.testing.assert_array_equal(record.mask(0), result.pasted_masks()[0])
        assert microscope_pixel_sizes(path) == [(0.25, 0.5, "µm")]
    predict("a.tif", "--pixel-size", "2mm")
    assert microscope_pixel_sizes(path) == [(2000, 2000, "µm")]


@pytest.mark.parametrize("crs", ["EPSG:32611", "+proj=laea +lat_0=34 +lon_0=-117 +datum=WGS84", None])
def test_gdal_lays_the_label_image_on_its_georeferenced_image(crs):
    transform = rasterio.Affine(0.4, -0.3 if crs == "EPSG:32611" else 0, 435_000, 0, -0.4, 3_778_000)
    with rasterio.open("a.tif", "w", "GTiff", 512, 375, 3, crs, transform, "uint8") as file:
        file.write(photo().transpose(2, 0, 1))
    predict("a.tif")
    with rasterio.open("a.tif") as image, rasterio.open("out/labels/masks/a.tif") as labels:
        assert (labels.crs, labels.transform) == (image.crs, transform)
        np.testing.assert_array_equal(labels.read(1), detected("a.tif").label_image())
    assert len(load_dataset("out/labels").records[0].labels)


def test_a_resumed_run_adds_new_images_and_redoes_changed_ones():
    def files(folder):
        return {path.relative_to(folder): path.read_bytes() for path in Path(folder).glob("labels/*/*")}

    for name in ("a.png", "b.png", "c.png"):
        Image.fromarray(photo()).save(name)
    predict("a.png", "b.png")
    Image.fromarray(photo()[:, ::-1]).save("b.png")
    predict("a.png", "b.png", "c.png", "--resume")
    predict("a.png", "b.png", "c.png", "-o", "whole")
    assert files("out") == files("whole") and len(files("out")) == 9
    assert sorted(path.name for path in files("out/earlier/1")) == ["b.classes.json", "b.png", "b.tif"]


def test_a_model_without_masks_is_refused_before_anything_is_written():
    Image.fromarray(photo()).save("a.png")
    assert "--format labels needs masks" in refusal("predict", mini_file("faster"), "a.png", *OPTIONS)
    assert not Path("out").exists()
    with pytest.raises(zoo.ZooError, match="predicts no masks"):
        result_of(APART, has_masks=False).label_image()
