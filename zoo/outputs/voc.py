"""Pre-labels as Pascal VOC, which holds boxes alone."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..text import printable
from .prelabels import PreLabels, copy_image
from .writer import Item


class Voc(PreLabels):
    """Corners are whole pixels counted from 0, as labelImg and CVAT write them."""

    format = "voc"

    def write(self, item: Item) -> None:
        shown = item.shown
        image = copy_image(item, self.target / "JPEGImages")
        height, width = shown.image_size
        document = _with_fields(Element("annotation"), folder=image.parent.name, filename=image.name)
        _with_fields(SubElement(document, "source"), annotation=self.note)
        _with_fields(
            SubElement(document, "size"), width=width, height=height, depth=self.card.spec.transform.input_bands
        )
        for name, box in zip(shown.names, shown.boxes.round().astype(int).tolist(), strict=True):
            entry = _with_fields(
                SubElement(document, "object"), name=name, pose="Unspecified", truncated=0, difficult=0
            )
            x1, y1 = min(box[0], width - 1), min(box[1], height - 1)
            _with_fields(
                SubElement(entry, "bndbox"), xmin=x1, ymin=y1, xmax=max(box[2], x1 + 1), ymax=max(box[3], y1 + 1)
            )
        indent(document)
        item.write_bytes(self.target / "Annotations" / f"{item.name}.xml", tostring(document, "utf-8") + b"\n")


def _with_fields(element: Element, **fields: object) -> Element:
    for tag, value in fields.items():
        SubElement(element, tag).text = printable(value)  # XML cannot hold control characters
    return element
