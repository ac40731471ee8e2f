"""The recipe in weights/recipe, on a drawn person: a green triangle, with a yellow left eye and a cyan right one."""

import json

import objective
import pytest
import safetensors.torch
import torch
import train as recipe
from bank import Bank
from made_files import coco, text
from mosaics import Mosaics
from PIL import Image, ImageDraw
from support import ROOT

import zoo
from zoo.data import load_dataset
from zoo.evaluation.scoring import COCO_JOINTS

BUNDLED = ROOT / "weights" / recipe.RESULT
EYES = {1: (170, 70), 2: (130, 70)}


@pytest.fixture
def labels(tmp_path):
    picture, outline, joints = Image.new("RGB", (300, 200)), [100, 40, 220, 40, 120, 180], [0] * 51
    ImageDraw.Draw(picture).polygon(outline, (0, 255, 0))
    for (joint, centre), colour in zip(EYES.items(), [(255, 255, 0), (0, 255, 255)], strict=True):
        ImageDraw.Draw(picture).circle(centre, 7, colour)
        joints[3 * joint : 3 * joint + 3] = *centre, 2
    picture.save(tmp_path / "a.png")
    person = {"bbox": [100, 40, 120, 140], "segmentation": [outline], "keypoints": joints}
    categories = [{"id": 1, "name": "person", "keypoints": list(COCO_JOINTS)}]
    return coco(tmp_path / "a.json", [person], categories, [{"file_name": "a.png", "width": 300, "height": 200}])


def test_masks_boxes_and_joints_follow_the_pixels_and_a_mirror_swaps_the_sides(labels):
    torch.manual_seed(0)
    dataset, side = load_dataset(labels), 256
    mosaics = Mosaics(Bank(list(dataset.records), torch.device("cpu")), dataset.flip, 6, side)
    tiles = mosaics.tiles(cuts=0.6, turns=0.5)
    batch, eyes = mosaics.labelled(mosaics.render(tiles), tiles), set()
    for canvas, person in batch.real.nonzero().tolist():
        image, (x1, y1, x2, y2) = batch.images[canvas], batch.windows[canvas, person].long().tolist()
        green = torch.zeros(side, side, dtype=torch.bool)
        green[y1:y2, x1:x2] = image[1, y1:y2, x1:x2] > 0.5
        row = torch.tensor([canvas * batch.real.size(1) + person])
        mask = objective.mask_targets(torch.tensor([[0.0, 0, side, side]]), row, batch, side)[0] > 0.5
        assert (mask ^ green).sum() < 0.1 * green.sum() + 20
        if batch.tight[canvas, person] and green.any():
            points, box = green.nonzero().flip(1), batch.boxes[canvas, person]
            assert (points >= box[:2] - 3).all() and (points <= box[2:] + 3).all()
        mirrored = bool(torch.linalg.det(batch.to_mask[canvas, person, :, :2]) < 0)
        for joint in batch.seen[canvas, person].nonzero()[:, 0].tolist():
            x, y = batch.joints[canvas, person, joint].long().tolist()
            assert image[0 if (joint == 1) != mirrored else 2, y, x] > 0.9
            eyes.add((joint, mirrored))
    assert len(eyes) == 4


@pytest.mark.full
def test_a_run_trains_every_part_resumes_exactly_and_writes_a_file_like_the_bundled_one(labels, tmp_path, monkeypatch):
    def run(folder):
        options = {"pictures": text(tmp_path / "ids.txt", "1\n"), "device": "cpu"}
        recipe.main(labels, start=BUNDLED, output=tmp_path / folder, steps=2, batch_size=1, side=192, **options)
        return tmp_path / folder / recipe.RESULT

    def advance(self, batch):
        if self.step:
            raise KeyboardInterrupt
        return recipe.Trainer.advance(self, batch)

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)  # the recipe sets it
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(recipe.MosaicTrainer, "advance", advance)
        run("stopped")
    whole = run("whole")
    assert run("stopped").read_bytes() == whole.read_bytes()
    assert whole.stat().st_size == BUNDLED.stat().st_size
    old, new = safetensors.torch.load_file(BUNDLED), safetensors.torch.load_file(whole)
    assert [key for key in old if old[key].ndim > 1 and old[key].equal(new[key])] == []


def test_a_listed_picture_that_the_labels_lack_is_named(labels, tmp_path):
    with pytest.raises(zoo.ZooError, match=r"ids\.txt: the labels lack 1 of these pictures, such as 7"):
        recipe.main(labels, start=BUNDLED, output=tmp_path, pictures=text(tmp_path / "ids.txt", "1\n7\n"))


def test_no_training_picture_is_held_out(shared):
    held_out = json.loads((shared / "data/coco/annotations/person_keypoints_val.json").read_bytes())["images"]
    listed = set(map(int, recipe.PICTURES.read_text().split()))
    assert (len(listed), len(held_out)) == (2856, 200) and not listed & {image["id"] for image in held_out}
