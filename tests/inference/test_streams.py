"""Streams of images: one that fails does not stop the others, and `every` thins them."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import ASTRONAUT, CAMERA, mini_file, photo, refusal

import zoo
from zoo.media.large_images import LargeImage


def streamed(predictor, images):
    errors = []
    results = list(predictor.stream(images, errors.append))
    assert all(len(result) for result in results) and all(isinstance(error, zoo.ZooError) for error in errors)
    return [result.path for result in results], [str(error) for error in errors]


def test_an_image_of_too_many_tiles_is_named_with_the_limit_and_the_others_run(tmp_path, capsys):
    Image.new("L", (8000, 8000)).save(tmp_path / "huge.png")
    for name in "az":
        Image.fromarray(photo(32, 32)).save(tmp_path / f"{name}.png")
    assert "1 of 3 images" in refusal("predict", mini_file(), tmp_path, "--tile", 32, "-o", tmp_path / "out")
    assert (
        "huge.png: at 8000×8000 it has 110,889 tiles of 32 pixels, over the limit of 100,000" in capsys.readouterr().err
    )
    assert sorted(path.stem for path in (tmp_path / "out").glob("*.jpg")) == ["a", "z"]
    with pytest.raises(zoo.ZooError, match=r"huge\.png: .*100,000 tiles"):
        zoo.Predictor(mini_file(), tile=32)(tmp_path / "huge.png")


def test_an_image_that_fails_among_its_tiles_is_named_and_the_others_run(tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.media.image_files.MAX_WHOLE_BYTES", 1000)
    tifffile.imwrite(path := tmp_path / "a.tif", photo(600, 600), tile=(64, 64))
    read = LargeImage.__getitem__

    def read_until_the_disk_fails(image, window):
        if window[0].start:
            raise OSError(5, "Input/output error")
        return read(image, window)

    monkeypatch.setattr(LargeImage, "__getitem__", read_until_the_disk_fails)
    paths, (error,) = streamed(zoo.Predictor(mini_file(), tile=512), [ASTRONAUT, path, CAMERA])
    assert paths == [ASTRONAUT, CAMERA] and error.startswith(f"{path}: ") and "Input/output error" in error


def test_an_image_that_the_runtime_fails_on_does_not_take_its_batch_with_it(tmp_path):
    paths = [tmp_path / f"{name}.png" for name in "abcde"]
    for path in paths:
        Image.fromarray(photo() * (path.stem != "b")).save(path)
    predictor = zoo.Predictor(mini_file())
    engine = predictor._runner.engine

    def fail_on_black(inputs):
        if not inputs["images"].any((1, 2, 3)).all():
            raise MemoryError("Failed to allocate")
        return engine(inputs)

    predictor._runner.engine = fail_on_black
    assert streamed(predictor, paths) == ([paths[0], *paths[2:]], [f"{paths[1]}: MemoryError: Failed to allocate"])


def test_an_entry_that_names_no_images_is_reported_and_the_others_run(tmp_path):
    paths, errors = streamed(zoo.Predictor(mini_file()), [ASTRONAUT, tmp_path, None, CAMERA])
    assert paths == [ASTRONAUT, CAMERA] and errors[0] == f"{tmp_path}: holds no images." and "NoneType" in errors[1]


@pytest.mark.parametrize("kind", [iter, list, np.stack])
def test_every_third_of_single_images_is_used(kind):
    frames = [np.roll(photo(), 10 * number, axis=1) for number in range(7)]
    predictor = zoo.Predictor(mini_file("faster"))
    found = [result.boxes[0] for result in predictor.stream(kind(frames), every=3)]
    np.testing.assert_allclose(found, [predictor(frames[number]).boxes[0] for number in (0, 3, 6)], atol=0.01)


def test_every_thins_each_file_of_pages_by_itself_and_leaves_none_out(tmp_path):
    for name in "ab":
        tifffile.imwrite(tmp_path / f"{name}.tif", np.stack([photo(96, 96)] * 4), photometric="rgb")
    results = zoo.Predictor(mini_file("faster")).stream(iter(sorted(tmp_path.glob("*.tif"))), every=3)
    assert [(result.path.stem, result.frame) for result in results] == [("a", 0), ("a", 3), ("b", 0), ("b", 3)]


@pytest.mark.parametrize(("tile", "view"), [(5000, "An image of 1500×1200"), (1100, "A tile of 1100×1100")])
def test_tiles_that_are_too_large_for_small_objects_get_the_note(tile, view):
    with pytest.warns(UserWarning, match=f"{view} is shrunk .* small objects are missed.*--tile 224"):
        zoo.Predictor(mini_file("faster"), tile=tile)(photo(1200, 1500))
