"""The part of an OME-TIFF's XML that concerns one file. Each file of a set describes the whole set."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import tifffile

PREVIEWS = ("thumbnail", "label", "macro", "overview")  # slide scanners add these to the image


class OwnImages(NamedTuple):
    xml: str | None  # for tifffile, or None if the file is to be read as plain pages
    pixels: dict[str, dict[str, str]]  # the attributes of each image's Pixels element, by its name in `xml`
    missing: list[str]  # the files that those images need, and that are not there


def own_images(xml: str, path: Path | None) -> OwnImages:
    """Reduce OME-XML to the images of which the file at `path` holds a part."""
    try:
        root = ElementTree.fromstring(xml)
        uuid = root.get("UUID")
        pointer = root.find("{*}BinaryOnly")
        if pointer is not None and (companion := _neighbour(path, pointer.get("MetadataFile", ""))):
            root = ElementTree.fromstring(_xml_in(companion))
    except ElementTree.ParseError:
        return OwnImages(None, {}, [])
    _forget_own_name(root, uuid, path)

    pixels: dict[str, dict[str, str]] = {}
    missing: list[str] = []
    is_alone = False
    for image in root.findall("{*}Image"):
        blocks = image.findall("{*}Pixels/{*}TiffData")
        own = [block for block in blocks if _file_of(block) is None]
        if (blocks and not own) or image.get("Name", "").lower() in PREVIEWS:
            root.remove(image)
            continue
        others = _sharing_planes([block for block in blocks if _file_of(block) is not None], own)
        absent = [block for block in others if not _neighbour(path, _file_of(block) or "")]
        missing += [_file_of(block) or "" for block in absent]
        own_channels = {block.get("FirstC", "0") for block in own}
        is_alone |= absent == others and any(block.get("FirstC", "0") not in own_channels for block in others)
        unused = set(blocks) - set(own) - (set(others) - set(absent))
        for element in image.findall("{*}Pixels"):
            element[:] = [child for child in element if child not in unused]
            image.set("Name", str(len(pixels)))
            pixels[str(len(pixels))] = element.attrib
    # One channel's file that was copied away from all the others is an image by itself.
    if is_alone or not pixels:
        return OwnImages(None, pixels, [])
    root.attrib.pop("UUID", None)
    return OwnImages(ElementTree.tostring(root, "unicode"), pixels, missing)


def _forget_own_name(root: Element, uuid: str | None, path: Path | None) -> None:
    """Remove the references to this file, since a block without one is in the file itself.

    The file is known by its UUID, or else by its name. If the XML knows of only one file, it is that one.
    """
    references = [(block, each) for block in root.iterfind(".//{*}TiffData") for each in block.findall("{*}UUID")]
    own = [(block, each) for block, each in references if uuid and each.text == uuid]
    own = own or [(block, each) for block, each in references if path and each.get("FileName") == path.name]
    if len({each.text for _, each in references}) == 1 and len(references) == len(root.findall(".//{*}TiffData")):
        own = references
    for block, reference in own:
        block.remove(reference)


def _file_of(block: Element) -> str | None:
    reference = block.find("{*}UUID")
    return None if reference is None else reference.get("FileName", "")


def _sharing_planes(blocks: list[Element], own: list[Element]) -> list[Element]:
    """Return the blocks that may hold a channel of this file's planes. The others' files need not be opened."""
    if not all(map(_is_one_plane, own)):
        return blocks
    planes = set(map(_plane, own))
    return [block for block in blocks if not _is_one_plane(block) or _plane(block) in planes]


def _is_one_plane(block: Element) -> bool:
    return block.get("PlaneCount", block.get("NumPlanes", "1" if "IFD" in block.attrib else "")) == "1"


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
