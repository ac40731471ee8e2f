import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from made_files import CAT_LINE, coco, faults, image, text, voc
from PIL import Image, ImageFile

from zoo.data import hold_out, load_dataset
from zoo.data.check import contact_sheet, summarise
from zoo.errors import ZooError
from zoo.registry.catalogue import find_spec

SQUARE = {"segmentation": [[10, 20, 40, 20, 40, 60, 10, 60]]}


@pytest.mark.full
@pytest.mark.parametrize(
    ("path", "images", "instances", "classes", "keypoints", "masks"),
    [
        ("coco", [300, 200], 1333, 1, 17, True),
        ("coco/val", [200], 786, 1, 17, True),
        ("coco/annotations/boxes_val.json", [200], 1931, 80, 0, False),
        ("coco/annotations/person_keypoints_train.json", [300], 547, 1, 17, True),
        ("coco/annotations/person_keypoints_val.json", [200], 786, 1, 17, True),
        ("bccd", [205, 87, 72], 4886, 3, 0, False),
        ("bccd/ImageSets/Main/test.txt", [72], 945, 3, 0, False),
        ("bottlecaps", [30, 1, 1], 207, 3, 0, False),
        ("bottlecaps/test", [1], 10, 3, 0, False),
        ("facades", [83], 2842, 10, 0, True),
        ("tubes", [111, 23], 226, 1, 2, False),
        ("tubes/train", [111], 185, 1, 2, False),
    ],
)
def test_the_shared_sets_load_as_they_lie(shared, path, images, instances, classes, keypoints, masks):
    dataset = load_dataset(shared / "data" / path)
    assert [len(records) for records in dataset.splits.values()] == images
    assert sum(len(record.labels) for record in dataset.records) == instances
    assert (len(dataset.labels.names) - 1, dataset.num_keypoints, dataset.has_masks) == (classes, keypoints, masks)


def test_bccd_has_two_empty_boxes(shared):
    assert sorted(faults(load_dataset(shared / "data/bccd"))) == [
        ("BloodImage_00338.xml", "object 13", "object skipped"),
        ("BloodImage_00343.xml", "object 4", "object skipped"),
    ]


def many(top, count, form="coco"):
    names = [f"{number}.png" for number in range(count)]
    for name in names:
        image(top / name)
        if form == "voc":
            voc((top / name).with_suffix(".xml"), filename=name)
        if form == "yolo":
            text((top / name).with_suffix(".txt"), CAT_LINE)
    if form == "coco":
        coco(top / "labels.json", [{"image_id": number + 1, **SQUARE} for number in range(count)], images=names)
    return top


def cost(folder):
    """The calls made and the most memory held while loading."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    tracemalloc.start()
    sys.setprofile(count)
    try:
        load_dataset(folder)
        return calls, tracemalloc.get_traced_memory()[1]
    finally:
        sys.setprofile(None)
        tracemalloc.stop()


@pytest.mark.full
@pytest.mark.parametrize("form", ["coco", "voc", "yolo"])
def test_loading_grows_with_the_annotations_and_decodes_no_image(tmp_path, monkeypatch, form):
    small, large = many(tmp_path / "a", 10, form), many(tmp_path / "b", 100, form)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("an image was decoded"))
    load_dataset(small)
    assert (np.divide(cost(large), cost(small)) < 11).all()


def test_a_hundred_masks_are_not_decoded_at_once(tmp_path):
    image(tmp_path / "a.png", (1000, 1000))
    coco(tmp_path / "labels.json", [SQUARE] * 100, images=[{"file_name": "a.png", "width": 1000, "height": 1000}])
    assert cost(tmp_path)[1] < 10_000_000
    assert load_dataset(tmp_path).records[0].mask(99).sum() == 1200


def test_truncated_and_unreadable_images_are_found_on_loading(tmp_path):
    names = ["whole.jpg", "trailer.jpg", "cut.jpg", "cut.png", "cut.bmp", "text.jpg", "lost.jpg"]
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (80, 100, 3), np.uint8))
    for path in (tmp_path / name for name in names[:5]):
        noise.save(path)
        data = path.read_bytes()
        path.write_bytes({"whole": data, "trailer": data + b"a phone's notes", "cut": data[:-900]}[path.stem])
    text(tmp_path / "text.jpg", "<html>")
    dataset = load_dataset(coco(tmp_path / "labels.json", images=names))
    assert [record.path.name for record in dataset.records] == names[:2]
    assert [name in fault.cause for name, fault in zip(names[2:], dataset.faults, strict=True)] == [True] * 5


@pytest.mark.parametrize(("name", "message"), [("lost", "no such file"), ("a.zip", "Unpack"), ("", "no annotations")])
def test_a_path_that_is_no_data_set(tmp_path, name, message):
    text(tmp_path / "a.zip", "PK")
    with pytest.raises(ZooError, match=message):
        load_dataset(tmp_path / name)


def test_hold_out_is_seeded_and_the_same_in_any_folder(tmp_path):
    here = load_dataset(many(tmp_path / "a", 20, "yolo")).records
    there = load_dataset(shutil.copytree(tmp_path / "a", tmp_path / "b")).records

    def held(records, **options):
        return {record.path.name for record in hold_out(records, **options)[1]}

    assert held(here) == held(there[::-1]) != held(here, seed=1)
    train, val = hold_out(here)
    assert (len(train), len(val), set(train + val)) == (16, 4, set(here))
    assert [len(side) for side in hold_out(here[:2], 0.9)] == [1, 1]
    with pytest.raises(ZooError, match="at least two"):
        hold_out(here[:1])


def test_hold_out_keeps_augmented_copies_together(tmp_path):
    names = [f"{source}_jpg.rf.{copy}{source}.jpg" for source in range(10) for copy in "abc"]
    for name in names:
        image(tmp_path / name)
    sides = hold_out(load_dataset(coco(tmp_path / "labels.json", images=names)).records)
    assert [(len(side), len({record.path.name[0] for record in side})) for side in sides] == [(24, 8), (6, 2)]


def test_the_summary_counts_sizes_and_names_faults(tmp_path):
    image(tmp_path / "a.jpg")
    rows = [{"bbox": [0, 0, 32, 32]}, {"bbox": [0, 0, 2, 2]}, {"bbox": [0, 0, 0, 2]}, {"bbox": [0, 0, 2, 0]}]
    dataset = load_dataset(coco(tmp_path / "x.json", rows, [{"id": 1, "name": "[b]猫"}, {"id": 2, "name": "dog"}]))
    spec = find_spec("fasterrcnn_resnet50_fpn").override(
        {"anchor_sizes": [[32], [64]], "min_size": 160, "max_size": 1000}
    )
    lines = [" ".join(line.split()) for line in summarise(dataset, spec, max_faults=1).splitlines()]
    expected = {"[b]猫 2", "No objects for: dog.", "under 23 px 1 50%", "near anchor 32 0 0%", "near anchor 64 1 50%"}
    assert expected <= set(lines)
    assert lines[-2].endswith("x.json, annotation 3: the box is 0 wide and 2 high; object skipped.")
    assert lines[-1].startswith("and 1 more")
    assert "annotation 4" in summarise(dataset, spec)


def test_the_contact_sheet_draws_the_mask_where_it_is(tmp_path):
    sheet = np.array(contact_sheet(load_dataset(many(tmp_path, 1))))
    assert sheet.shape == (328, 408, 3)
    assert sheet[160, 100].tolist() != sheet[160, 300].tolist() == [128] * 3


def test_the_command_needs_no_torch_and_writes_the_sheet(tmp_path):
    script = (
        "import sys, pathlib, zoo.evaluation; from zoo.cli.check import check;"
        "check(data=pathlib.Path(sys.argv[1]), output=pathlib.Path(sys.argv[2])); assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", script, many(tmp_path / "set", 2), tmp_path / "sheet.png"]
    assert "No faults." in subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.size == (812, 328)
