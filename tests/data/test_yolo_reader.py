import pytest
from made_files import CAT, CAT_LINE, faults, image, objects, text

from zoo.data import load_dataset
from zoo.errors import ZooError


def labelled(top, lines=CAT_LINE, settings="names: [cat, dog]"):
    image(top / "images/train/a.jpg")
    text(top / "labels/train/a.txt", lines)
    return text(top / "data.yaml", f"train: images/train\n{settings}\n")


@pytest.mark.parametrize(
    ("images", "labels", "others"),
    [
        ("", "", {"classes.txt": "cat\n"}),
        ("photos", "saved", {"saved/classes.txt": "cat\n"}),
        ("images", "labels", {"classes.txt": "cat\n", "notes.json": '{"categories": [], "info": {}}'}),
        ("obj_train_data", "obj_train_data", {"obj.names": "cat", "train.txt": "data/obj_train_data/a.jpg"}),
        (
            "images/train",
            "labels/train",
            {"data.yaml": "path: ./\ntrain: train.txt\nnames:\n  0: cat", "train.txt": "data/images/train/a.jpg"},
        ),
        ("train", "train", {"train/_darknet.labels": "cat", "README.roboflow.txt": "Hello"}),
    ],
    ids=["labelImg", "labelImg with a save folder", "Label Studio", "CVAT", "CVAT Ultralytics", "Roboflow Darknet"],
)
def test_each_folder_layout_is_read(tmp_path, images, labels, others):
    image(tmp_path / images / "a.jpg")
    for name, content in {**others, f"./{labels}/a.txt": CAT_LINE}.items():
        text(tmp_path / name, content)
    dataset = load_dataset(tmp_path)
    assert (objects(dataset), dataset.labels.ids, dataset.faults) == ({"a.jpg": CAT}, (None, 0), [])


def test_bad_lines_are_named_and_skipped(tmp_path):
    bad = [
        "0 .5 .5 0 .1",
        "0 .5 .5 -.1 .1",
        "0 nan .5 .1 .1",
        "0 1.5 .5 .1 .1",
        "0 25 40 30 40",
        "2 .5 .5 .1 .1",
        "0 .5",
    ]
    dataset = load_dataset(labelled(tmp_path, "\n".join([*bad, CAT_LINE])))
    assert objects(dataset) == {"a.jpg": CAT}
    assert sorted(faults(dataset)) == [("a.txt", f"line {n}", "object skipped") for n in range(1, 8)]


@pytest.mark.parametrize(
    ("settings", "keypoints", "expected", "flip"),
    [
        ("kpt_shape: [1, 3]", ".2 .5 1", [[20, 40, 1]], None),
        ("kpt_shape: [2, 2]\nflip_idx: [1, 0]", ".2 .5 0 0", [[20, 40, 2], [0, 0, 0]], (1, 0)),
        ("kpt_shape: [2, 3]\nflip_idx: [0, 1]", ".2 .5 2 .3 .5 0", [[20, 40, 2], [0, 0, 0]], None),
        ("kpt_shape: [2, 2]\nkpt_names: {0: [left, right]}", ".2 .5 .3 .5", [[20, 40, 2], [30, 40, 2]], (1, 0)),
    ],
)
def test_poses_are_read_with_their_visibility_and_flip(tmp_path, settings, keypoints, expected, flip):
    dataset = load_dataset(labelled(tmp_path, f"{CAT_LINE.strip()} {keypoints}", f"names: [cat]\n{settings}"))
    assert (objects(dataset), dataset.flip, dataset.faults) == ({"a.jpg": CAT}, flip, [])
    assert dataset.records[0].keypoints.tolist() == [expected]


def test_a_pose_is_not_taken_for_a_polygon(tmp_path):
    with pytest.raises(ZooError, match=r"a\.txt, line 1: .*kpt_shape: \[2, 3\]"):
        load_dataset(labelled(tmp_path, "0 .25 .5 .3 .5 .2 .5 2 .3 .5 2"))


def test_polygons_are_read_among_boxes(tmp_path):
    dataset = load_dataset(labelled(tmp_path, "0 .1 .25 .4 .25 .4 .75 .1 .75\n" + CAT_LINE))
    (record,) = dataset.records
    assert (objects(dataset), record.has_mask.tolist()) == ({"a.jpg": CAT * 2}, [True, False])
    assert record.mask(0)[20:60, 10:40].sum() == record.mask(0).sum() == 1200


@pytest.mark.parametrize(
    "line",
    [
        "0\t0.25  0.5 0.3 0.5 ",
        "0 0,25 0,5 0,3 0,5",
        "0, 0.25, 0.5, 0.3, 0.5",
        "0.0 2.5e-1 .5 .3 .5",
        "0 .25 .5 .3 .5 17",
    ],
)
def test_files_are_read_as_windows_saves_them(tmp_path, line):
    image(tmp_path / "Images/Train/Zoë 1.5.JPG")
    image(tmp_path / "Images/Train/empty.jpg")
    text(tmp_path / "Labels/Train/zoë 1.5.TXT", f"\ufeff{line}\r\n\r\n")
    text(tmp_path / "data.yaml", "\ufeffpath: C:\\Users\\me\\set\r\ntrain: images\\train\r\nnames: [cat]\r\n")
    dataset = load_dataset(tmp_path)
    assert (objects(dataset), dataset.faults) == ({"Zoë 1.5.JPG": CAT, "empty.jpg": []}, [])


def test_paths_that_start_above_the_yaml_file_are_found(tmp_path):
    top = tmp_path / "set"
    for folder in (top / "train", top / "valid", tmp_path / "train"):
        image(folder / "images/a.jpg")
        text(folder / "labels/a.txt", CAT_LINE)
    text(top / "data.yaml", "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [cat]")
    dataset = load_dataset(top)
    assert [record.path for record in dataset.records] == [top / "train/images/a.jpg", top / "valid/images/a.jpg"]
    assert faults(dataset) == [("data.yaml", "test", "left out")]
    for part in ("valid", "valid/images", "valid/labels"):
        alone = load_dataset(top / part)
        assert (objects(alone), alone.records[0].path) == ({"a.jpg": CAT}, top / "valid/images/a.jpg")


def test_other_files_in_the_folder_are_not_taken_for_data(tmp_path):
    for name in ("a", "b", "contact_sheet", "runs/sample"):
        image(tmp_path / f"{name}.jpg")
    for name, content in {"a.txt": CAT_LINE, "b.txt": "", "classes.txt": "cat", "camera.xml": "<camera/>"}.items():
        text(tmp_path / name, content)
    dataset = load_dataset(tmp_path)
    assert (objects(dataset), faults(dataset)) == ({"a.jpg": CAT, "b.jpg": []}, [("runs", "", "left out")])


def test_validation_images_do_not_stand_in_for_missing_training_ones(tmp_path):
    text(labelled(tmp_path), "train: elsewhere\nval: images/train\nnames: [cat]")
    with pytest.raises(ZooError, match=r"nothing to train on.*'elsewhere' was not found"):
        load_dataset(tmp_path)


def test_names_stay_text(tmp_path):
    dataset = load_dataset(labelled(tmp_path, settings="names: [no, 010, 1.10, null, 2024-13-01]"))
    assert dataset.labels.names[1:] == ("no", "010", "1.10", "null", "2024-13-01")


def test_a_validation_split_that_is_the_training_one_is_not_used(tmp_path):
    dataset = load_dataset(labelled(tmp_path, settings="val: images/train\nnames: [cat]"))
    assert (list(dataset.splits), faults(dataset)) == (["train"], [("data.yaml", "val", "split not used")])


def test_classes_without_names_and_labels_without_images_are_named(tmp_path):
    image(tmp_path / "set/images/a.jpg")
    text(tmp_path / "set/labels/a.txt", "3" + CAT_LINE[1:])
    text(tmp_path / "set/labels/b.txt", CAT_LINE)
    dataset = load_dataset(tmp_path / "set")
    assert (dataset.labels.names[1:], dataset.labels.ids[1:]) == (("class_3",), (3,))
    assert faults(dataset) == [("b.txt", "", "not read"), ("set", "", "they are numbered")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("names: cat dog", "'names' must list"),
        ("nc: 3\nnames: [cat, dog]", "nc is 3, but 'names' lists 2 classes"),
        ("names: [cat]\nkpt_shape: 17", "kpt_shape must be"),
        ("names: [cat]\nkpt_shape: [2, 3]\nflip_idx: [1, 1]", "flip_idx must hold"),
        ("names: [cat", "not valid YAML"),
    ],
)
def test_unclear_settings_are_refused(tmp_path, settings, message):
    with pytest.raises(ZooError, match=rf"data\.yaml.*{message}"):
        load_dataset(labelled(tmp_path, settings=settings))


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        ("", "utf-8", "is empty"),
        ("cat\n\ndog", "utf-8", "line 2: blank"),
        ("café", "cp1252", "not UTF-8"),
        ("cat", "utf-16", "not UTF-8"),
    ],
)
def test_unclear_class_lists_are_refused(tmp_path, content, encoding, message):
    labelled(tmp_path).unlink()
    with pytest.raises(ZooError, match=rf"classes\.txt.*{message}"):
        load_dataset(text(tmp_path / "classes.txt", content, encoding))
