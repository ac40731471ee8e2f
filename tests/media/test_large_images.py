"""TIFFs that are read window by window."""

import json

import numpy as np
import pytest
import tifffile
from drawn_bands import write_features
from PIL import Image
from support import MINI, arrays, assert_agree, command, linux_only, mini_file, photo, python, unfiltered

import zoo
from zoo.data import load_dataset
from zoo.data.masks import from_pixels, sampled, to_rle
from zoo.media import image_files, tiff_windows
from zoo.media.images import read_image
from zoo.media.large_images import LargeImage, open_image
from zoo.registry.settings import RGB

PHOTO = photo(375, 512)
DEEP = PHOTO.astype(np.uint16) << 4
FIVE = np.dstack([DEEP, DEEP[..., :2] // 2])
STORED = RGB.override(
    {"band_ranges": [(0, 4095)] * 3, "channel_bands": [1, 2, 3], "image_bands": 5, "pixel_type": "uint16"}
)
GREY = {"photometric": "minisblack"}


@pytest.fixture(autouse=True)
def every_tiff_is_large(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(image_files, "MAX_WHOLE_BYTES", 0)
    monkeypatch.setattr(tiff_windows, "BLOCK_PIXELS", 20_000)


def tiff(values, **options):
    tifffile.imwrite("a.tif", values, **options)
    return "a.tif"


@pytest.mark.parametrize(
    ("bands_first", "options"),
    [
        (False, GREY | {"planarconfig": "contig", "tile": (64, 80), "compression": "zlib", "predictor": True}),
        (False, GREY | {"planarconfig": "contig", "rowsperstrip": 7, "compression": "lzw"}),
        (False, GREY | {"planarconfig": "contig", "byteorder": ">"}),
        (True, GREY | {"planarconfig": "separate", "tile": (48, 48), "bigtiff": True}),
        (True, GREY | {"planarconfig": "separate"}),
        (True, GREY | {"ome": True, "metadata": {"axes": "CYX"}, "tile": (64, 64), "compression": "zstd"}),
        (True, {"imagej": True, "metadata": {"axes": "CYX"}}),
    ],
)
def test_a_window_holds_what_the_whole_image_holds_there(bands_first, options, monkeypatch):
    monkeypatch.setattr(tiff_windows, "OVERVIEW_SIDE", 200)
    image = open_image(tiff(np.moveaxis(FIVE, 2, 0) if bands_first else FIVE, **options), STORED)
    assert isinstance(image, LargeImage) and image.shape == FIVE.shape
    for window in (np.s_[:, :], np.s_[63:130, 79:161], np.s_[300:999, 500:999], np.s_[5:6, 5:6]):
        np.testing.assert_array_equal(image[window], FIVE[window])
    np.testing.assert_array_equal(image.overview(), FIVE[::3, ::3])


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (PHOTO, {"compression": "jpeg"}),
        (DEEP, {"photometric": "rgb"}),
        (np.dstack([PHOTO, np.uint8(255 * (PHOTO[..., 0] > 20))]), {"extrasamples": ["unassalpha"]}),
    ],
)
def test_a_dark_window_is_on_the_scale_of_the_whole_image(values, options):
    path = tiff(values, tile=(64, 64), **options)
    np.testing.assert_array_equal(open_image(path, RGB)[330:350, 330:380], read_image(path)[330:350, 330:380])


def test_tiles_without_data_are_not_run_and_the_rest_give_what_an_array_gives():
    pixels = np.zeros((1500, 1500, 3), np.uint8)
    pixels[:375, :512] = PHOTO
    predictor = unfiltered(mini_file("mask"), tile=512, batch_size=1)
    expected = predictor(pixels)
    calls = []
    run = predictor._runner._run
    predictor._runner._run = lambda *arguments: calls.append(1) or run(*arguments)
    found = predictor(tiff(pixels, tile=(256, 256)))
    assert len(calls) == 4 + 1  # of 16 tiles, and the whole
    assert_agree(arrays(found), arrays(expected), least=3)
    np.testing.assert_array_equal(found.crops()[0], expected.crops()[0])


def sparse_tiff(side, photos_at):
    """Writes an image that holds a photo in each of the tiles that are named, and leaves out all the others."""
    count = -(-side // 512)
    tiles = (photo(512, 512) if place in photos_at else None for place in np.ndindex(count, count))
    return tiff(tiles, shape=(side, side, 3), dtype="uint8", tile=(512, 512), compression="zlib", bigtiff=True)


def test_a_huge_image_needs_tiles_and_has_a_limit():
    with pytest.raises(zoo.ZooError, match=r"175 megapixels, not 20000×20000\. With --tile"):
        zoo.Predictor(mini_file())(sparse_tiff(20_000, [(0, 0)]))
    with pytest.raises(zoo.ZooError, match=r"a\.tif: .* 46000×46000 has 2\.12 gigapixels, and the limit is 2,"):
        zoo.Predictor(mini_file(), tile=512)(sparse_tiff(46_000, [(0, 0)]))


def test_damage_far_into_the_file_is_named_before_any_tile_is_run(tmp_path):
    path = tmp_path / tiff(PHOTO, tile=(64, 64), compression="zlib")
    path.write_bytes(path.read_bytes()[:-9000] + bytes(9000))
    with pytest.raises(zoo.ZooError, match=r"a\.tif: the image is damaged"):
        zoo.Predictor(mini_file(), tile=256)(path)


def test_a_mask_is_sampled_as_it_would_be_decoded():
    mask = np.random.default_rng(0).random((40, 50)) > 0.5
    mask[:9], mask[:, 44:] = False, False
    rows, columns = np.arange(3, 40, 2), np.arange(5, 50, 3)
    window, inside = sampled(to_rle(from_pixels(mask), 40, 50), rows, columns)
    found = np.zeros((len(rows), len(columns)), bool)
    found[window] = inside
    np.testing.assert_array_equal(found, mask[3::2, 5::3])


@linux_only
@pytest.mark.full
def test_an_image_of_30000_pixels_is_predicted_scored_and_trained_on_in_under_2_gb(tmp_path):
    def peak(*arguments):
        code = """
            import re, sys, zoo.cli
            zoo.cli.main(sys.argv[1:])
            print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        """
        return int(python(code, *arguments, cwd=tmp_path).split()[-1])

    path = sparse_tiff(30_000, [(0, 0), (30, 41), (57, 57)])
    model = [mini_file("mask")]
    assert peak("predict", *model, path, "--tile", 512, "--format", "coco,geojson,csv", "--crops") < 2_000_000
    (record,) = load_dataset("out/geojson").records
    assert {(0, 0), (41, 30), (57, 57)} <= {tuple(box[:2] // 512) for box in (record.boxes + 20)}
    assert max(Image.open("out/a.jpg").size) <= 4096

    assert peak("eval", *model, "--data", "out/geojson", "--tile", 512, "--json", "a.json", "--report", "r") < 2_000_000
    assert json.loads((tmp_path / "a.json").read_text())["segm"]["AP50"] > 0.9

    (tmp_path / "val").mkdir()
    tifffile.imwrite("val/b.tif", PHOTO)
    features = json.loads((tmp_path / "out/geojson/a.geojson").read_text())["features"]
    write_features(tmp_path / "val/b.geojson", features)
    options = ["--data", "out/geojson", "--val", "val", "--tile", 256, "--time", "2s", "-o", "run"]
    assert peak("train", MINI["mask"], *options) < 2_000_000


def test_predicted_geojson_is_read_with_its_image_and_not_with_the_drawing_of_it(tmp_path):
    source = tiff(PHOTO, tile=(64, 64))
    command("predict", mini_file(), source, "--format", "geojson")
    (record,) = load_dataset("out/geojson").records
    assert (tmp_path / "out/a.jpg").exists() and record.path.samefile(source) and len(record.labels)
    (tmp_path / source).unlink()
    with pytest.raises(zoo.ZooError, match=r"a\.tif' was not found"):
        load_dataset("out/geojson")
