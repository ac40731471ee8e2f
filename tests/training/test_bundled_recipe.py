"""The recipe in weights/recipe."""

import json

import make
import pytest
import safetensors.torch
import yaml
from made_files import text
from shapes import write_shapes
from support import ROOT

import zoo
from zoo.evaluation.scoring import COCO_KEYPOINTS
from zoo.training import run

BUNDLED = ROOT / "weights" / make.RESULT


@pytest.fixture
def labels(tmp_path):
    file = write_shapes(tmp_path / "data", 3) / "labels.json"
    document = json.loads(file.read_text())
    document["categories"] = [{"id": 1, "name": "person", "keypoints": list(COCO_KEYPOINTS)}]
    for entry in document["annotations"]:
        entry |= {"category_id": 1, "keypoints": (entry["keypoints"] * 9)[:51]}
    return text(file, json.dumps(document))


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*reached the maximum")
def test_it_trains_every_layer_and_writes_a_file_like_the_bundled_one(labels, no_curves, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "finish", lambda *_: {})
    recipe = yaml.safe_load((make.HERE / "recipe.yaml").read_text())
    recipe |= {"epochs": 2, "batch_size": 2, "crop": 160, "head_regions": 4}
    recipe["settings"] |= {"min_size": 160, "box_batch_size_per_image": 32, "box_detections_per_img": 2}
    short = yaml.safe_dump(recipe)
    files = {"ids": text(tmp_path / "ids.txt", str(2**40)), "recipe": text(tmp_path / "short.yaml", short)}
    make.main(labels, images=labels.parent, start=BUNDLED, output=tmp_path / "run", **files)
    old, new = (safetensors.torch.load_file(path) for path in (BUNDLED, tmp_path / "run" / make.RESULT))
    assert (tmp_path / "run" / make.RESULT).stat().st_size == BUNDLED.stat().st_size
    assert [key for key in old if old[key].ndim > 1 and old[key].equal(new[key])] == []


def test_a_listed_image_that_the_labels_lack_is_named(labels, tmp_path):
    with pytest.raises(zoo.ZooError, match=r"ids\.txt: the labels lack 1 of these images, such as 7"):
        make.main(labels, images=tmp_path, start=BUNDLED, output=tmp_path, ids=text(tmp_path / "ids.txt", "7"))


def test_no_training_image_is_held_out(shared):
    held_out = json.loads((shared / "data/coco/annotations/person_keypoints_val.json").read_bytes())["images"]
    listed = set(map(int, (make.HERE / "pictures.txt").read_text().split()))
    assert (len(listed), len(held_out)) == (2856, 200) and not listed & {image["id"] for image in held_out}
