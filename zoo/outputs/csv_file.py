"""A CSV file that grows with every column, and drops the unused ones when its run ends.

Which columns a run needs is known only at its end, since any input may be a video or a georeferenced image. The
journal's lengths and checksums always describe the file with every column, so a run that resumes puts them back.
"""

import codecs
import csv
import io
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import compress, islice
from pathlib import Path
from typing import Any

from ..files import atomic, hidden_draft, naming
from .resume import edited
from .writer import GrowingFile

FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
EXACT_BYTES = "latin-1"  # maps each byte to one character, so cells are copied unchanged


class CsvFile(GrowingFile):
    def __init__(self, path: Path, columns: Sequence[str], optional: Collection[str]) -> None:
        """Describe a file whose `optional` columns are dropped if no row has a value in them."""
        super().__init__(path, csv_header(columns))
        self.header = next(csv.reader(io.StringIO(self.start.decode(EXACT_BYTES), newline="")))
        self.optional = {index for index, column in enumerate(columns) if column in optional}

    def drop_empty_columns(self) -> None:
        """Rewrite the file row by row. One without rows keeps its whole header, so any column can be selected."""
        if self.length == len(self.start):
            return
        empty = set(self.optional)
        for row in islice(self._rows(), 1, None):
            empty.difference_update(index for index, cell in enumerate(row) if cell)
        if empty:
            is_kept = [index not in empty for index in range(len(self.header))]
            with atomic(self.path) as draft:
                _write_rows(draft, (compress(row, is_kept) for row in self._rows()))

    @contextmanager
    def as_appended(self) -> Iterator[Path]:
        """Yield the file, or a hidden copy with its dropped columns restored."""
        is_kept = self._kept_columns()
        if all(is_kept):
            yield self.path
            return
        with hidden_draft(self.path) as draft:
            with naming(self.path):
                _write_rows(draft, self._restored_rows(is_kept))
            yield draft

    def _kept_columns(self) -> list[bool]:
        """Return whether the file on disk has each column. A missing file or a foreign header counts as complete."""
        header: list[str] = []
        if self.path.is_file():
            with closing(self._rows()) as rows:
                header = next(rows, [])
        # Match in order, since a class may have the name of another column.
        is_kept = []
        for column in self.header:
            is_kept.append(header[:1] == [column])
            if is_kept[-1]:
                del header[0]
        dropped = {index for index, kept in enumerate(is_kept) if not kept}
        is_foreign = bool(header) or not dropped <= self.optional
        return [True] * len(self.header) if is_foreign else is_kept

    def _restored_rows(self, is_kept: list[bool]) -> Iterator[list[str]]:
        yield self.header
        dropped = [index for index, kept in enumerate(is_kept) if not kept]
        for row in islice(self._rows(), 1, None):
            for index in dropped:
                row.insert(index, "")
            yield row

    def _rows(self) -> Generator[list[str], None, None]:
        with self.path.open(encoding=EXACT_BYTES, newline="") as file:
            try:
                yield from csv.reader(file)
            except csv.Error:
                raise edited(self.path) from None


def _write_rows(path: Path, rows: Iterable[Iterable[str]]) -> None:
    with path.open("w", encoding=EXACT_BYTES, newline="") as file:
        csv.writer(file).writerows(rows)


def csv_header(columns: Sequence[str]) -> bytes:
    return codecs.BOM_UTF8 + csv_lines([columns])  # without the byte order mark, Excel assumes another encoding


def csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_escaped, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _escaped(cell: Any) -> Any:
    # A spreadsheet would run a name that begins like a formula.
    is_risky = isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS)
    return f"'{cell}" if is_risky else cell
