"""Parsing untrusted XML."""

from pathlib import Path
from typing import Any

from lxml import etree

from ..text_files import UnreadableError, read_bytes

Element = Any
MAX_XML_BYTES = 500_000_000


def read_xml(file: Path) -> Element:
    """Parse a file in the encoding that it declares, and return its root. Tags lose their namespace and case."""
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(read_bytes(file, MAX_XML_BYTES).lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise UnreadableError(file, f"not valid XML in UTF-8 or the encoding that it declares: {error.msg}") from None
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise UnreadableError(file, "declares an XML entity, which is not allowed")
    for element in root.iter(etree.Element):
        element.tag = element.tag.rpartition("}")[2].lower()
    return root
