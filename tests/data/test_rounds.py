"""Data sets that come in several rounds."""

import shutil

from made_files import CAT, coco, objects, voc, voc_object
from PIL import Image
from support import command, photo

from zoo.data import load_dataset


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def test_later_rounds_add_images_and_classes_and_correct_earlier_labels(tmp_path, capsys):
    first, second = tmp_path / "first", tmp_path / "second"
    image = photo(80, 100)
    for name, pixels in {"a": image, "b": image[::-1], "c": image[:, ::-1]}.items():
        save(first / f"{name}.png", pixels)
    save(first / "d.png", 255 - image)
    coco(first / "train.json", [{"image_id": number} for number in (1, 2, 3)], images=["a.png", "b.png", "c.png"])
    coco(first / "val.json", images=["d.png"])

    save(second / "a.jpg", image)  # saved again by a labelling tool
    save(second / "b.jpg", image[::-1, ::-1])  # another image that the camera gave the same name
    shutil.copy(first / "d.png", second / "renamed.png")
    for name in ("a", "b", "renamed"):
        voc(second / f"{name}.xml", voc_object("Cat", (1, 2, 30, 40)), voc_object("dog"))

    dataset = load_dataset([first, second])
    corrected = [("cat", [1, 2, 30, 40]), ("dog", [10, 20, 40, 60])]
    assert objects(dataset) == {"a.png": corrected, "b.png": CAT, "c.png": CAT, "b.jpg": corrected}
    assert objects(dataset, "val") == {"d.png": corrected}
    command("check", "--data", first, "--data", second, "-o", tmp_path / "sheet.jpg")
    assert "has 2 of the earlier images again; its labels replace theirs" in capsys.readouterr().out
