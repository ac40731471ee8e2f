"""Random datasets, written in each format and layout, read back and compared object by object."""

import cProfile
import pstats

import numpy as np
import pytest
from label_writers import WRITERS, random_scenes

from zoo.data import load_dataset
from zoo.media.images import read_image


def assert_read_whole(dataset, scenes, data_format):
    by_pixels = {scene.pixels.tobytes(): scene for scene in scenes}
    for split, records in dataset.splits.items():
        for record in records:
            scene = by_pixels.pop(read_image(record.source).tobytes())
            assert split == scene.split
            names = [dataset.labels.names[label] for label in record.labels]
            expected = [("object" if data_format == "masks" else name, box) for name, box in scene.objects]
            assert sorted(zip(names, record.boxes.round(3).tolist(), strict=True)) == sorted(expected)
            for index, (x1, y1, x2, y2) in enumerate(record.boxes.round().astype(int)):
                if data_format not in ("voc", "csv"):
                    mask = record.mask(index)
                    assert mask[y1:y2, x1:x2].all() and mask.sum() == (x2 - x1) * (y2 - y1)
    assert not by_pixels and not dataset.unlabelled


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("layout", WRITERS)
def test_every_object_is_read_back_on_its_own_image(tmp_path, layout, seed):
    scenes = random_scenes(seed, 8, same_names=seed % 2 == 1)
    WRITERS[layout](tmp_path / "set", scenes)
    data_format = layout.partition(",")[0]
    dataset = load_dataset(tmp_path / "set", data_format=data_format if seed > 1 else None)
    assert_read_whole(dataset, scenes, data_format)
    assert len(dataset.faults) == ("binary" in layout), dataset.faults


def calls_to_load(*folders):
    with cProfile.Profile() as profile:
        dataset = load_dataset(folders)
    return pstats.Stats(profile).total_calls, len(dataset.records)


@pytest.mark.full
@pytest.mark.parametrize("layout", WRITERS)
def test_ten_times_the_images_take_ten_times_the_work(tmp_path, layout):
    for count in (10, 100):
        WRITERS[layout](tmp_path / str(count), random_scenes(0, count))
    load_dataset(tmp_path / "10")  # for the imports
    (small, _), (large, images) = calls_to_load(tmp_path / "10"), calls_to_load(tmp_path / "100")
    assert images == 100 and large < 12 * small


@pytest.mark.full
def test_two_rounds_whose_images_all_have_one_name_take_linear_work(tmp_path):
    work = []
    for count in (10, 100):
        for seed in (0, 1):
            scenes = random_scenes(seed, count)
            scenes = [scene._replace(pixels=np.resize(scene.pixels, (80, 80, 3))) for scene in scenes]
            WRITERS["voc, all of one name"](tmp_path / f"{count}/{seed}", scenes)
        calls, images = calls_to_load(tmp_path / f"{count}/0", tmp_path / f"{count}/1")
        work.append(calls)
        assert images == 2 * count
    assert work[1] < 12 * work[0]
