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
                sides = sorted([x2 - x1, y2 - y1], reverse=True)
                assert record.rotated_box(index)[:4] == pytest.approx([(x1 + x2) / 2, (y1 + y2) / 2, *sides])
                if data_format not in ("voc", "csv"):
                    mask = record.mask(index)
                    assert mask[y1:y2, x1:x2].all() and mask.sum() == (x2 - x1) * (y2 - y1)
    assert not by_pixels and not dataset.unlabelled


@pytest.mark.parametrize(("seed", "same_names", "names_format"), [(1, True, False), (2, False, True)])
@pytest.mark.parametrize("layout", WRITERS)
def test_every_object_is_read_back_on_its_own_image(tmp_path, layout, seed, same_names, names_format):
    scenes = random_scenes(seed, 8, same_names)
    WRITERS[layout](tmp_path / "set", scenes)
    data_format = layout.partition(",")[0]
    dataset = load_dataset(tmp_path / "set", data_format=data_format if names_format else None)
    assert_read_whole(dataset, scenes, data_format)
    assert len(dataset.faults) == ("binary" in layout), dataset.faults


def equal_scenes(seed, count):
    """Scenes that differ in their names and pixels, but take the same work to read."""
    scenes = random_scenes(seed, count)
    return [scene._replace(pixels=np.resize(scene.pixels, (80, 80, 3)), objects=scenes[0].objects) for scene in scenes]


def assert_linear_work(top, write, rounds=1):
    """Compare the calls that each further image costs, in small and in larger datasets. Fixed costs cancel."""
    counts, calls = (4, 12, 28), []
    for count in counts:
        folders = [top / str(count) / str(seed) for seed in range(rounds)]
        for seed, folder in enumerate(folders):
            write(folder, equal_scenes(seed, count))
        if not calls:
            load_dataset(folders)  # for the imports
        with cProfile.Profile() as profile:
            dataset = load_dataset(folders)
        assert len(dataset.records) == rounds * count
        calls.append(pstats.Stats(profile).total_calls)
    early, late = np.diff(calls) / np.diff(counts)
    assert late < 1.02 * early


@pytest.mark.full
@pytest.mark.parametrize("layout", WRITERS)
def test_each_further_image_takes_the_same_work(tmp_path, layout):
    assert_linear_work(tmp_path, WRITERS[layout])


@pytest.mark.full
def test_two_rounds_whose_images_all_have_one_name_take_linear_work(tmp_path):
    assert_linear_work(tmp_path, WRITERS["voc, all of one name"], rounds=2)
