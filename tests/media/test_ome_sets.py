"""OME-TIFFs whose XML describes a whole set of files."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from support import command, mini_file, photo

from zoo.errors import ZooError
from zoo.media import image_files
from zoo.media.channels import stored_page
from zoo.media.image_parts import plane_of_page
from zoo.media.images import count_pages, read_image
from zoo.media.large_images import LargeImage, open_image
from zoo.media.sources import expand_source_path
from zoo.registry.settings import RGB

PHOTO = photo(240, 320)
NAMES = [f"in/{number}.ome.tif" for number in range(3)]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def write_set(planes, axis, companion=False, has_uuid=True, **options):
    """Write a file for each plane. They differ along the axis C, Z or T, or else each is a stage position."""
    samples = np.atleast_3d(planes[0]).shape[2]
    sizes = {"X": planes[0].shape[1], "Y": planes[0].shape[0], "C": samples, "Z": 1, "T": 1}
    sizes |= {axis: 3} if axis else {}
    blocks = [
        f'<TiffData IFD="0" PlaneCount="1" First{axis or "T"}="{number if axis else 0}">'
        f'<UUID FileName="{number}.ome.tif">urn:uuid:{number}</UUID></TiffData>'
        for number in range(3)
    ]
    attributes = " ".join(f'Size{name}="{size}"' for name, size in sizes.items())
    images = "".join(
        f'<Image ID="Image:{number}"><Pixels DimensionOrder="XYCZT" Type="uint8" {attributes}>'
        f'<Channel SamplesPerPixel="{samples}"/>{content}</Pixels></Image>'
        for number, content in enumerate(["".join(blocks)] if axis else blocks)
    )
    start = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"'
    if companion:
        Path("in/set.companion.ome").write_text(f"{start}>{images}</OME>")
        images = '<BinaryOnly MetadataFile="set.companion.ome"/>'
    for number, plane in enumerate(planes):
        uuid = f' UUID="urn:uuid:{number}"' if has_uuid else ""
        tifffile.imwrite(NAMES[number], plane, description=f"{start}{uuid}>{images}</OME>", metadata=None, **options)


def counted(*inputs):
    command("predict", mini_file("faster"), *inputs, "--format", "csv", "--threshold", 0.6)
    rows = csv.DictReader(Path("out/counts.csv").read_text("utf-8-sig").splitlines())
    return [(row["file"], int(row["person"])) for row in rows]


@pytest.mark.parametrize("axis", [None, "T", "Z"])
@pytest.mark.parametrize("options", [{}, {"companion": True}, {"has_uuid": False}])
def test_each_file_of_a_set_is_its_own_image(axis, options):
    planes = [PHOTO * 0 + 10, PHOTO, PHOTO * 0 + 200]
    write_set(planes, axis, **options)
    for name, plane in zip(expand_source_path("in"), planes, strict=True):
        assert count_pages(name) == 1
        np.testing.assert_array_equal(read_image(name), plane)
    assert plane_of_page(NAMES[2], 0) == {None: (0, 0), "T": (0, 2), "Z": (2, 0)}[axis]


def test_a_person_at_one_stage_position_is_counted_once():
    write_set([PHOTO * 0, PHOTO, PHOTO * 0], None)
    assert counted("in") == list(zip(NAMES, [0, 1, 0], strict=True))
    np.testing.assert_array_equal(read_image(Path(NAMES[1]).rename("renamed.tif")), PHOTO)


@pytest.mark.parametrize("options", [{}, {"companion": True}, {"tile": (64, 64), "compression": "zlib"}])
def test_each_channel_comes_from_its_own_file(options, monkeypatch):
    write_set([np.full((100, 130), value, np.uint8) for value in (10, 100, 200)], "C", **options)
    assert read_image(NAMES[1])[70, 70].tolist() == [10, 100, 200]
    monkeypatch.setattr(image_files, "MAX_WHOLE_BYTES", 0)
    for name in NAMES:
        image = open_image(name, RGB)
        assert isinstance(image, LargeImage) and image[70:71, 70:71].ravel().tolist() == [10, 100, 200]


@pytest.mark.parametrize("inputs", [["in"], ["in/*.tif"], NAMES])
def test_an_image_with_a_file_for_each_channel_is_counted_once(inputs):
    write_set(list(PHOTO.transpose(2, 0, 1)), "C")
    assert counted(*inputs) == counted(*inputs, "--resume") == [(NAMES[0], 1)]


def test_prelabels_get_every_channel_of_a_large_image(monkeypatch):
    monkeypatch.setattr(image_files, "MAX_WHOLE_BYTES", 0)
    write_set(list(PHOTO.transpose(2, 0, 1)), "C")
    command("predict", mini_file("faster"), "in", "--format", "labelme")
    np.testing.assert_array_equal(read_image("out/labelme/0.ome.tif"), PHOTO)


def test_a_missing_channel_is_named_and_a_lone_one_is_an_image():
    write_set(list(PHOTO.transpose(2, 0, 1)), "C")
    Path(NAMES[2]).unlink()
    with pytest.raises(ZooError, match=r"a part of it is in 2\.ome\.tif"):
        read_image(NAMES[1])
    Path(NAMES[0]).unlink()
    np.testing.assert_array_equal(stored_page(NAMES[1]).stored, PHOTO[..., 1:2])
