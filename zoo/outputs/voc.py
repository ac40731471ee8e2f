"""Pre-labels as Pascal VOC, which holds boxes alone. A rotated box is added as roLabelImg keeps it."""

import math
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..text import printable
from .prelabels import PreLabels, copy_image
from .writer import Item


class Voc(PreLabels):
    """A writer of corners in whole pixels counted from 0, as labelImg and CVAT write them."""

    format = "voc"

    def write(self, item: Item) -> None:
        confident = item.confident
        image = copy_image(item, self.target / "JPEGImages")
        height, width = confident.image_size
        depth = self.metadata.spec.transform.input_bands
        document = _with_fields(Element("annotation"), folder=image.parent.name, filename=image.name)
        _with_fields(SubElement(document, "source"), annotation=self.disclaimer)
        _with_fields(SubElement(document, "size"), width=width, height=height, depth=depth)
        boxes = confident.boxes.round().astype(int).tolist()
        for index, (name, (x1, y1, x2, y2)) in enumerate(zip(confident.names, boxes, strict=True)):
            entry = SubElement(document, "object")
            _with_fields(entry, name=name, pose="Unspecified", truncated=0, difficult=0)
            # A box covers at least one pixel of the image.
            x1, y1 = min(x1, width - 1), min(y1, height - 1)
            x2, y2 = max(x2, x1 + 1), max(y2, y1 + 1)
            _with_fields(SubElement(entry, "bndbox"), xmin=x1, ymin=y1, xmax=x2, ymax=y2)
            if confident.rotated_boxes is not None:
                _add_rotated_box(entry, *confident.rotated_boxes[index].tolist())
        indent(document)
        item.write_bytes(self.target / "Annotations" / f"{item.name}.xml", tostring(document, "utf-8") + b"\n")


def _add_rotated_box(entry: Element, x: float, y: float, width: float, height: float, angle: float) -> None:
    _with_fields(entry, type="robndbox")
    pixels = {"cx": round(x, 3), "cy": round(y, 3), "w": round(width, 3), "h": round(height, 3)}
    _with_fields(SubElement(entry, "robndbox"), **pixels, angle=round(angle % math.pi, 6))


def _with_fields(element: Element, **fields: object) -> Element:
    for tag, value in fields.items():
        SubElement(element, tag).text = printable(value)  # XML cannot hold control characters
    return element
