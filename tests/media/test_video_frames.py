"""A video's frames are what a player shows."""

from fractions import Fraction

import numpy as np
import pytest
from clips import write_stored
from support import photo

from zoo.media.sources import has_frames
from zoo.media.video import frames_of

SHOWN = photo(240, 320)
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])


def assert_shows_the_photo(path):
    frames = list(frames_of(path))
    assert has_frames(path) and len(frames) == 3 and frames[0].image.shape == SHOWN.shape
    assert np.abs(frames[0].image - SHOWN.astype(float)).mean() < 6


@pytest.mark.parametrize(
    ("a", "b", "c", "d", "stored"),
    [
        (-1, 0, 0, 1, SHOWN[:, ::-1]),
        (1, 0, 0, -1, SHOWN[::-1]),
        (0, 1, 1, 0, SHOWN.swapaxes(0, 1)),
        (0, 1, -1, 0, np.rot90(SHOWN)),
    ],
)
def test_a_display_matrix_may_mirror(tmp_path, a, b, c, d, stored):
    matrix = [a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30]
    assert_shows_the_photo(
        write_stored(tmp_path / "a.mp4", stored, prepare=lambda each: each.set_display_matrix(matrix))
    )


def test_wide_pixels_become_square(tmp_path):
    assert_shows_the_photo(write_stored(tmp_path / "a.mp4", photo(240, 160), sample_aspect_ratio=Fraction(2)))


def as_pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def as_hlg(nits):
    shown = nits / 1000
    scene = shown * (shown @ [0.2627, 0.6780, 0.0593]).clip(1e-9)[..., None] ** (1 / 1.2 - 1)
    upper = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


@pytest.mark.parametrize(("encode", "transfer"), [(as_pq, 16), (as_hlg, 18)])
def test_hdr_is_not_washed_out(tmp_path, encode, transfer):
    signal = (encode(203 * (SHOWN / 255) ** 2.2 @ TO_BT2020.T) * 65535).astype(np.uint16)
    assert np.abs(signal / 257 - SHOWN).mean() > 15
    assert_shows_the_photo(
        write_stored(tmp_path / "a.mp4", signal, color_trc=transfer, color_primaries=9, colorspace=9)
    )


@pytest.mark.parametrize(
    ("name", "codec", "format"),
    [
        ("a.h264", "libx264", "h264"),
        ("a.asf", "wmv2", "asf"),
        ("a.vob", "mpeg2video", "vob"),
        ("a.m2v", "mpeg2video", "mpeg2video"),
        ("a.mjpeg", "mjpeg", "mjpeg"),
        ("a.y4m", "rawvideo", "yuv4mpegpipe"),
    ],
)
def test_other_kinds_of_video_file_run(tmp_path, name, codec, format):
    assert_shows_the_photo(write_stored(tmp_path / name, SHOWN, codec, format))
