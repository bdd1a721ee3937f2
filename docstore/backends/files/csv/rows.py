"""A stretch of a table's rows, as cells and as documents."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, zip_longest
from typing import NamedTuple

from docstore.backends.files.csv.cells import converter
from docstore.backends.files.csv.csv_to_bson import csv_to_bson
from docstore.backends.files.csv.layout import Layout, reader_of
from docstore.backends.files.csv.scanner import Scanner
from docstore.backends.files.stretches import StretchPartition, pieces
from mapreduce.data.partitions import BATCH_BYTES, Batch, BsonPartition, Piece
from mapreduce.errors import BadInput, Origin
from mapreduce.native import Document, plain
from mapreduce.native.fields import Fields
from mapreduce.shuffle.tally import reject


class ColumnType(NamedTuple):
    kind: str
    date_order: str | None = None


_TEXT = ColumnType("text")


class _Column(NamedTuple):
    number: int
    path: list[str]
    kind: str


class Block(NamedTuple):
    """Some rows, by column. An empty cell is an empty string."""

    columns: dict[str, list[str]]
    lines: list[int]
    """Each row's line, counted from the block's."""
    offset: int


@dataclass(frozen=True)
class CsvStretch(StretchPartition, BsonPartition):
    """It has two readers. Python's takes what the native one cannot, and says what is wrong."""

    layout: Layout
    types: dict[str, ColumnType]

    def pieces(self, fields: Fields) -> Iterator[Piece | Batch]:
        columns = self._columns(fields)
        is_usual, has_comma = _are_writable(columns), self.stretch.file.options.decimal == ","
        for offset, text in self.texts():
            data = csv_to_bson(self.scanner(text), columns, has_comma) if is_usual else None
            origin = partial(self._origin, text, offset)
            if data is None:
                yield Batch(self._documents(self.block(text, offset, reject), columns), origin)
            else:
                yield Piece(data, origin, is_from_text=True)

    def texts(self) -> Iterator[tuple[int, bytes]]:
        return pieces(self.stretch.read(), self.layout.after_last_row, BATCH_BYTES)

    def scanner(self, text: bytes) -> Scanner:
        missing = self.stretch.file.options.missing
        return Scanner(text, self.layout.delimiter, len(self.layout.names), missing)

    def block(self, text: bytes, offset: int, on_fault: Callable[[BadInput], None]) -> Block:
        names, missing = self.layout.names, set(self.stretch.file.options.missing)
        rows, lines = self._rows(text, offset, on_fault)
        columns = [list(map(str.strip, each)) for each in zip_longest(*rows, fillvalue="")]
        columns += [[""] * len(rows)] * (len(names) - len(columns))
        if missing:
            columns = [["" if cell in missing else cell for cell in each] for each in columns]
        return Block(dict(zip(names, columns, strict=False)), lines, offset)

    def _columns(self, fields: Fields) -> list[_Column]:
        names = self.layout.names
        every = (
            _Column(number, _path(name, names), self.types.get(name, _TEXT).kind)
            for number, name in enumerate(names)
        )
        return [each for each in every if fields is None or each.path[0] in fields]

    def _rows(
        self, piece: bytes, offset: int, on_fault: Callable[[BadInput], None]
    ) -> tuple[list[list[str]], list[int]]:
        reader = reader_of(self.stretch.text(piece, offset), self.layout.delimiter)
        rows, lines, line, width = [], [], 0, len(self.layout.names)
        try:
            for cells in reader:
                if len(cells) > width and "".join(cells[width:]).strip():
                    cause = (
                        f"this row has {len(cells)} cells and the header {width}; quote a cell "
                        f"that holds {self.layout.delimiter!r}, or pass "
                        "--header-line or --delimiter"
                    )
                    on_fault(BadInput(self.stretch.place(offset, line), cause))
                elif "".join(cells).strip():
                    rows.append(cells)
                    lines.append(line)
                line = reader.line_num
        except csv.Error as error:
            cause = f"{error}; a quote inside a quoted cell is written twice"
            raise BadInput(self.stretch.place(offset, line), cause) from None
        return rows, lines

    def _documents(self, block: Block, columns: list[_Column]) -> list[Document]:
        documents = [Document() for _ in block.lines]
        for number, (*parents, leaf), _ in columns:
            name = self.layout.names[number]
            cells, values = block.columns[name], self._values(block, name)
            for document, cell in zip(documents, cells, strict=True):
                if cell:
                    for parent in parents:
                        document = document.setdefault(parent, Document())
                    document[leaf] = values[cell]
        return documents

    def _values(self, block: Block, name: str) -> dict[str, object]:
        kind, date_order = self.types.get(name, _TEXT)
        convert = converter(kind, self.stretch.file.options, date_order)
        values = dict.fromkeys(filter(None, block.columns[name]))
        for cell in values:
            try:
                values[cell] = convert(cell)
            except (ValueError, OverflowError):
                raise BadInput(
                    self.stretch.place(block.offset, block.lines[block.columns[name].index(cell)]),
                    f"{cell!r:.60} in column {name!r} is no {kind}; if it means no value, pass "
                    f"--missing {cell!r:.60}, or else --types {name}:text",
                ) from None
        return values

    def _origin(self, text: bytes, offset: int, index: int) -> Origin:
        block = self.block(text, offset, lambda fault: None)
        document = plain(self._documents(block, self._columns(None))[index])
        return Origin(document, self.stretch.place(block.offset, block.lines[index]))


def _are_writable(columns: list[_Column]) -> bool:
    """Whether BSON can hold the names, and the columns of each embedded document stand together."""
    for level in range(1, max((len(each.path) for each in columns), default=0)):
        runs = [parent for parent, _ in groupby(tuple(each.path[:level]) for each in columns)]
        if len(runs) > len(set(runs)):
            return False
    return all(name.isprintable() for each in columns for name in each.path)


def _path(name: str, names: Sequence[str]) -> list[str]:
    """As in mongoimport, `ship.city` is a field of `ship`. A name such as `No. of items` is not."""
    parts = name.split(".")
    clashes = any(".".join(parts[:end]) in names for end in range(1, len(parts)))
    is_path = len(parts) < 20 and all(part and " " not in part for part in parts)
    return parts if is_path and not clashes else [name]
