"""A stretch of a table's rows, as cells and as documents."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from docstore.backends.files.csv.cells import converter
from docstore.backends.files.csv.layout import Layout, reader_of
from docstore.backends.files.stretches import StretchPartition, pieces
from mapreduce.data.partitions import BATCH_BYTES, Batch
from mapreduce.errors import BadInput, Origin
from mapreduce.native import Document, plain
from mapreduce.native.fields import Fields
from mapreduce.shuffle.tally import reject


class ColumnType(NamedTuple):
    kind: str
    date_order: str | None = None


class Block(NamedTuple):
    """Some rows, by column. An empty cell is an empty string."""

    columns: dict[str, list[str]]
    lines: list[int]
    """Each row's line, counted from the block's."""
    offset: int


@dataclass(frozen=True)
class CsvStretch(StretchPartition):
    layout: Layout
    types: dict[str, ColumnType]

    def blocks(self, on_fault: Callable[[BadInput], None]) -> Iterator[Block]:
        names, missing = self.layout.names, set(self.stretch.file.options.missing)
        for offset, piece in pieces(self.stretch.read(), self.layout.after_last_row, BATCH_BYTES):
            rows, lines = self._rows(piece, offset, on_fault)
            columns = [list(map(str.strip, each)) for each in zip_longest(*rows, fillvalue="")]
            columns += [[""] * len(rows)] * (len(names) - len(columns))
            if missing:
                columns = [["" if cell in missing else cell for cell in each] for each in columns]
            yield Block(dict(zip(names, columns, strict=False)), lines, offset)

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

    def batches(self, fields: Fields) -> Iterator[Batch]:
        for block in self.blocks(reject):
            yield Batch(self._documents(block, fields), partial(self._origin, block))

    def _documents(self, block: Block, fields: Fields) -> list[Document]:
        documents = [Document() for _ in block.lines]
        for name, cells in block.columns.items():
            *parents, leaf = path = _path(name, self.layout.names)
            if fields is not None and path[0] not in fields:
                continue
            values = self._values(block, name)
            for document, cell in zip(documents, cells, strict=True):
                if cell:
                    for parent in parents:
                        document = document.setdefault(parent, Document())
                    document[leaf] = values[cell]
        return documents

    def _values(self, block: Block, name: str) -> dict[str, object]:
        kind, date_order = self.types.get(name, ColumnType("text"))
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

    def _origin(self, block: Block, index: int) -> Origin:
        document = plain(self._documents(block, None)[index])
        return Origin(document, self.stretch.place(block.offset, block.lines[index]))


def _path(name: str, names: Sequence[str]) -> list[str]:
    """As in mongoimport, `ship.city` is a field of `ship`. A name such as `No. of items` is not."""
    parts = name.split(".")
    clashes = any(".".join(parts[:end]) in names for end in range(1, len(parts)))
    is_path = len(parts) < 20 and all(part and " " not in part for part in parts)
    return parts if is_path and not clashes else [name]
