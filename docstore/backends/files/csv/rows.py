"""A stretch of a CSV file's rows."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Self

from docstore.backends.files.contents import File
from docstore.backends.files.csv.csv_to_bson import csv_to_bson
from docstore.backends.files.csv.layout import Layout, layout_of, reader_of, without_footer
from docstore.backends.files.csv.paths import has_index
from docstore.backends.files.csv.scanner import Scanner
from docstore.backends.files.csv.survey import typed
from docstore.backends.files.csv.table import Column, Line, Table
from docstore.backends.files.decoding import bad_byte_in, decoded
from docstore.backends.files.stretches import pieces, stretches
from mapreduce.data.partitions import BATCH_BYTES, Batch, Piece
from mapreduce.native.fields import Fields


@dataclass(frozen=True)
class CsvStretch(Table):
    """Python's `csv` reads the rows that `csv_to_bson` cannot, and says what is wrong."""

    layout: Layout

    @property
    def may_have_decimal_commas(self) -> bool:
        return self.layout.delimiter == ";"

    def for_a_thread(self) -> Self:
        return self

    def pieces(self, fields: Fields) -> Iterator[Piece | Batch]:
        columns = self.columns(fields)
        is_usual, has_comma = _are_writable(columns), self.stretch.file.options.decimal == ","
        for offset, text in self.texts():
            data = csv_to_bson(self.scanner(text), columns, has_comma) if is_usual else None
            if data is None:
                yield self.batch(text, offset, columns)
            else:
                yield Piece(data, partial(self.origin, text, offset), is_from_text=True)

    def texts(self) -> Iterator[tuple[int, bytes]]:
        return pieces(self.stretch.read(), self.layout.after_last_row, BATCH_BYTES)

    def scanner(self, text: bytes) -> Scanner:
        missing = self.stretch.file.options.missing
        return Scanner(text, self.layout.delimiter, len(self.names), missing)

    def rows(self, text: bytes, offset: int) -> Iterator[Line]:
        whole, width = decoded(text), len(self.names)
        has_bad_byte = bad_byte_in(whole)
        for line, cells in _split(whole, self.layout.delimiter):
            if isinstance(cells, str):
                yield line, cells
            elif has_bad_byte and (cause := bad_byte_in("".join(cells))):
                yield line, cause
            elif len(cells) > width and "".join(cells[width:]).strip():
                cause = (
                    f"this row has {len(cells)} cells and the header {width}; quote a cell that "
                    f"holds {self.layout.delimiter!r}, or pass --header-line or --delimiter"
                )
                yield line, cause
            elif "".join(cells).strip():
                yield line, cells


def _split(text: str, delimiter: str) -> Iterator[Line]:
    """A row whose quotes are wrong is one line, since a line that was cut short may open one."""
    lines, line = io.StringIO(text, newline="").readlines(), 0
    while line < len(lines):
        first = line
        reader = reader_of(map(lines.__getitem__, range(first, len(lines))), delimiter)
        try:
            for cells in reader:
                yield line, cells
                line = first + reader.line_num
        except csv.Error as error:
            yield line, f"{error}; a quote inside a quoted cell is written twice"
            line += 1


def _are_writable(columns: list[Column]) -> bool:
    """Whether BSON can hold the names, and the columns of each embedded document stand together."""
    for level in range(1, max((len(each.path) for each in columns), default=0)):
        runs = [parent for parent, _ in groupby(each.path[:level] for each in columns)]
        if len(runs) > len(set(runs)):
            return False
    steps = [step for each in columns for step in each.path]
    return not has_index(steps) and all(str(step).isprintable() for step in steps)


def csv_partitions(files: Sequence[File]) -> Iterator[Table]:
    return typed(files, _stretches)


def _stretches(file: File) -> Iterator[CsvStretch]:
    layout = layout_of(file)
    for stretch in without_footer(stretches(file, layout.after_last_row, layout.start), layout):
        yield CsvStretch(stretch, layout.names, layout)
