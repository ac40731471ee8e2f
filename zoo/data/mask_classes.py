"""The classes of label images that have class files beside them, as `predict --format labels` writes."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import ZooError
from ..media.label_files import class_file_of, read_class_file
from .record_builder import RecordBuilder, cause_in
from .values import tidy_name


class MaskClasses:
    """The class files of a dataset's label images. It has no `names` if there are none, or all are faulty."""

    def __init__(self, masks: Iterable[Path], builder: RecordBuilder) -> None:
        self.builder = builder
        self.files: set[Path] = set()  # the class files
        self.faulty: set[Path] = set()  # the label images whose class file cannot be read
        self.by_mask: dict[Path, dict[int, int]] = {}  # the label of each id
        self._labels: dict[str, int] = {}
        for mask in masks:
            if class_file_of(mask).is_file():
                self._read(mask, class_file_of(mask))

    @property
    def names(self) -> dict[int, str]:
        """Return the class names by label, in the order in which the files list them."""
        return {label: name for name, label in self._labels.items()}

    def is_usable(self, mask: Path) -> bool:
        """Return whether the classes of a label image can be known. If not, a fault is recorded."""
        if mask not in self.by_mask and mask not in self.faulty and len(self._labels) > 1:
            cause = f"the data has several classes, and {class_file_of(mask).name} is missing"
            self.builder.add_fault(mask, "", cause, "image skipped")
            return False
        return mask not in self.faulty

    def label_of(self, mask: Path, value: int) -> int | None:
        """Return an object's label. One that is not listed has the only class, or else None and a fault."""
        label = self.by_mask.get(mask, {}).get(value, 1 if len(self._labels) == 1 else None)
        if label is None:
            cause = f'has no class (add it to "objects" in {class_file_of(mask).name})'
            self.builder.add_fault(mask, f"value {value}", cause, "object skipped")
        return label

    def _read(self, mask: Path, file: Path) -> None:
        self.files.add(file)
        try:
            classes, by_id = read_class_file(file)
        except ZooError as error:
            self.builder.add_fault(file, "", cause_in(error, file), "image skipped")
            self.faulty.add(mask)
            return
        for name in (*classes, *by_id.values()):
            self._labels.setdefault(tidy_name(name), len(self._labels) + 1)
        self.by_mask[mask] = {value: self._labels[tidy_name(name)] for value, name in by_id.items()}
