"""The part of an OME-TIFF's XML that concerns one file. Each file of a set describes the whole set."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import tifffile

PREVIEWS = ("thumbnail", "label", "macro", "overview")  # slide scanners add these to the image


class OmeImages(NamedTuple):
    xml: str | None  # for tifffile, or None if the file is to be read as plain pages
    pixels: dict[str, dict[str, str]]  # the attributes of each image's Pixels element, by its name in `xml`
    missing: list[str]  # the files that those images need, and that are not there


def images_in_file(xml: str, path: Path | None) -> OmeImages:
    """Reduce OME-XML to the images of which the file at `path` holds a part."""
    try:
        root = ElementTree.fromstring(xml)
        uuid = root.get("UUID")
        pointer = root.find("{*}BinaryOnly")
        if pointer is not None and (companion := _neighbour(path, pointer.get("MetadataFile", ""))):
            root = ElementTree.fromstring(_xml_in(companion))
    except ElementTree.ParseError:
        return OmeImages(None, {}, [])
    _remove_self_references(root, uuid, path)

    pixels: dict[str, dict[str, str]] = {}
    missing: list[str] = []
    is_alone = False
    for image in root.findall("{*}Image"):
        blocks = image.findall("{*}Pixels/{*}TiffData")  # each says which file holds some of the image's planes
        local = [block for block in blocks if _file_of(block) is None]
        if (blocks and not local) or image.get("Name", "").lower() in PREVIEWS:
            root.remove(image)
            continue
        external = [block for block in blocks if _file_of(block) is not None]
        others = _sharing_planes(external, local)
        absent = [block for block in others if not _neighbour(path, _file_of(block) or "")]
        missing += [_file_of(block) or "" for block in absent]
        local_channels = {block.get("FirstC", "0") for block in local}
        has_other_channels = any(block.get("FirstC", "0") not in local_channels for block in others)
        is_alone |= absent == others and has_other_channels
        unused = set(blocks) - set(local) - (set(others) - set(absent))
        for element in image.findall("{*}Pixels"):
            element[:] = [child for child in element if child not in unused]
            image.set("Name", str(len(pixels)))
            pixels[str(len(pixels))] = element.attrib
    # One channel's file that was copied away from all the others is an image by itself.
    if is_alone or not pixels:
        return OmeImages(None, pixels, [])
    root.attrib.pop("UUID", None)
    return OmeImages(ElementTree.tostring(root, "unicode"), pixels, missing)


def _remove_self_references(root: Element, uuid: str | None, path: Path | None) -> None:
    """Remove the references to this file, since a block without one is in the file itself.

    The file is known by its UUID, or else by its name. If the XML knows of only one file, it is that one.
    """
    blocks = root.findall(".//{*}TiffData")
    references = [(block, target) for block in blocks for target in block.findall("{*}UUID")]
    by_uuid = [(block, target) for block, target in references if uuid and target.text == uuid]
    by_name = [(block, target) for block, target in references if path and target.get("FileName") == path.name]
    uuids = {target.text for _, target in references}
    is_only_file = len(uuids) == 1 and len(references) == len(blocks)
    self_references = references if is_only_file else by_uuid or by_name
    for block, target in self_references:
        block.remove(target)


def _file_of(block: Element) -> str | None:
    reference = block.find("{*}UUID")
    return None if reference is None else reference.get("FileName", "")


def _sharing_planes(blocks: list[Element], local: list[Element]) -> list[Element]:
    """Return the blocks that may hold a channel of this file's planes. The others' files need not be opened."""
    if not all(map(_is_one_plane, local)):
        return blocks
    planes = set(map(_plane, local))
    return [block for block in blocks if not _is_one_plane(block) or _plane(block) in planes]


def _is_one_plane(block: Element) -> bool:
    default = "1" if "IFD" in block.attrib else ""  # in OME, a block that names no page covers all of them
    return block.get("PlaneCount", block.get("NumPlanes", default)) == "1"


def _plane(block: Element) -> tuple[str, str]:
    return block.get("FirstZ", "0"), block.get("FirstT", "0")


def _neighbour(path: Path | None, name: str) -> Path | None:
    """Return the file of that name, if it is in the folder of `path` or below it."""
    if path is None or Path(name).anchor or ".." in Path(name).parts:
        return None
    return path.parent / name if (path.parent / name).is_file() else None


def _xml_in(companion: Path) -> str | bytes:
    if companion.suffix.lower() in (".ome", ".xml"):
        return companion.read_bytes()
    with tifffile.TiffFile(companion) as file:
        return file.pages.first.description
