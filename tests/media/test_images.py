import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from zoo.errors import ZooError
from zoo.media.images import displayed_size, read_image
from zoo.media.sources import find_images

# Six blocks of different greys, so that no turn or mirror looks like another.
UPRIGHT = np.kron(np.uint8([[0, 50, 100], [150, 200, 250]]), np.ones((16, 16), np.uint8))
RGB = np.dstack([UPRIGHT] * 3)
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.T,
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].T,
    8: np.rot90(UPRIGHT, -1),
}


def saved(image, path, **options):
    image.save(path, **options)
    return path


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
@pytest.mark.parametrize("tag", STORED)
def test_rotation_tags_turn_the_pixels_and_the_size(tmp_path, tag, suffix, mode):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    path = saved(Image.fromarray(STORED[tag]).convert(mode), tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    assert displayed_size(path) == (32, 48)
    np.testing.assert_allclose(read_image(path), RGB, atol=3)
    with Image.open(path) as image:
        np.testing.assert_allclose(read_image(image), RGB, atol=3)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("P", "png"), ("P", "gif"), ("LA", "png"), ("RGBA", "png"), ("CMYK", "jpg")]
)
def test_modes_become_rgb(tmp_path, mode, suffix):
    pixels = read_image(saved(Image.fromarray(UPRIGHT).convert(mode), tmp_path / f"a.{suffix}"))
    assert pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels, RGB, atol=3)


@pytest.mark.parametrize("mode", ["RGBA", "CMYK", "P"])
def test_colours_keep_their_order(tmp_path, mode):
    path = saved(Image.new("RGB", (2, 1), (255, 102, 0)).convert(mode), tmp_path / "a.tiff")
    assert read_image(path).tolist() == [[[255, 102, 0]] * 2]


def test_transparent_parts_are_white(tmp_path):
    alpha = saved(Image.fromarray(np.uint8([[[9, 9, 9, 0], [9, 9, 9, 255]]])), tmp_path / "a.png")
    palette = saved(Image.fromarray(np.uint8([[0, 9]])).convert("P"), tmp_path / "b.png", transparency=0)
    assert read_image(alpha).tolist() == read_image(palette).tolist() == [[[255] * 3, [9] * 3]]


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
def test_16_bits_are_scaled_and_not_clipped(tmp_path, suffix):
    path = saved(Image.fromarray(UPRIGHT.astype(np.uint16) * 257), tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_image(path), RGB)


def test_an_image_with_a_wrong_extension_accents_and_spaces_is_read(tmp_path):
    path = saved(Image.fromarray(RGB), tmp_path / "Zoë's café 1.JPG", format="PNG")
    (tmp_path / "._Zoë's café 1.JPG").write_bytes(b"what macOS leaves on a memory stick")
    assert find_images(tmp_path) == [path]
    np.testing.assert_array_equal(read_image(str(path)), RGB)


@pytest.mark.filterwarnings("ignore:Truncated File Read")
@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp", "bmp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_a_truncated_image_is_named(tmp_path, suffix, share):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    path = saved(Image.fromarray(noise), tmp_path / f"cut.{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ZooError, match=rf"cut\.{suffix}: "):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("read", [read_image, displayed_size])
@pytest.mark.parametrize("side", [13_300, 60_000])
def test_an_oversize_image_is_refused_from_its_header(tmp_path, read, side):
    path = saved(Image.new("L", (1, 1)), tmp_path / "huge.png")
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(ZooError, match=r"huge\.png: .*175 megapixels"):
        read(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ZooError, match=r"lost\.jpg: No such file"):
        read_image(tmp_path / "lost.jpg")


def test_a_mistyped_tag_beside_the_rotation(tmp_path):
    entries = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", 282, 2, 3, b"72")  # a resolution as text
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    np.testing.assert_allclose(
        read_image(saved(Image.fromarray(STORED[6]), tmp_path / "a.jpg", exif=exif)), RGB, atol=3
    )
