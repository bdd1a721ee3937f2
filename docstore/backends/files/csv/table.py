"""Some rows of a table whose cells are text, as documents. CSV, sheets and patterns share this."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from docstore.backends.files.csv.cells import converter
from docstore.backends.files.csv.paths import Path, paths_of, put
from docstore.backends.files.csv.scanner import Scanner
from docstore.backends.files.stretches import StretchPartition
from mapreduce.data.partitions import Batch, BsonPartition, Piece
from mapreduce.errors import Origin
from mapreduce.native import Document, plain
from mapreduce.native.fields import Fields
from mapreduce.shuffle.tally import reject

Line = tuple[int, list[str] | str]
"""A row's line, counted from its text's, and its cells or else why it cannot be read."""


class ColumnType(NamedTuple):
    kind: str
    date_order: str | None = None


_TEXT = ColumnType("text")


class Column(NamedTuple):
    number: int
    path: Path
    kind: str


class Block(NamedTuple):
    """Some rows, by column. An empty cell is an empty string."""

    columns: dict[str, list[str]]
    lines: list[int]
    """Each row's line, counted from the block's."""
    offset: int
    faults: dict[int, str]
    """Why rows cannot be read, by line."""


@dataclass(frozen=True)
class Table(StretchPartition, BsonPartition):
    names: tuple[str, ...]
    types: dict[str, ColumnType] = field(default_factory=dict, kw_only=True)
    texts_only: frozenset[str] = field(default=frozenset(), kw_only=True)
    """The columns in which the file itself says that every cell is text."""

    @abstractmethod
    def texts(self) -> Iterator[tuple[int, bytes]]:
        """Cut the stretch between rows, and give each text with its offset."""

    @abstractmethod
    def rows(self, text: bytes, offset: int) -> Iterator[Line]:
        """Yield the rows of one of `texts`, without the empty ones."""

    @property
    def may_have_decimal_commas(self) -> bool:
        return False

    def scanner(self, text: bytes) -> Scanner | None:
        """The native reader of the rows, if there is one."""
        return None

    def for_a_thread(self) -> BsonPartition | None:
        return None

    def pieces(self, fields: Fields) -> Iterator[Piece | Batch]:
        columns = self.columns(fields)
        return (self.batch(text, offset, columns) for offset, text in self.texts())

    def columns(self, fields: Fields) -> list[Column]:
        return [
            Column(number, path, self.types.get(self.names[number], _TEXT).kind)
            for number, path in enumerate(paths_of(self.names))
            if fields is None or path[0] in fields
        ]

    def block(self, text: bytes, offset: int) -> Block:
        rows, lines, faults = [], [], {}
        for line, cells in self.rows(text, offset):
            if isinstance(cells, str):
                faults[line] = cells
            else:
                rows.append(cells)
                lines.append(line)
        columns = [list(map(str.strip, each)) for each in zip_longest(*rows, fillvalue="")]
        columns += [[""] * len(rows)] * (len(self.names) - len(columns))
        if missing := set(self.stretch.file.options.missing):
            columns = [["" if cell in missing else cell for cell in each] for each in columns]
        return Block(dict(zip(self.names, columns, strict=False)), lines, offset, faults)

    def batch(self, text: bytes, offset: int, columns: list[Column]) -> Batch:
        block = self.block(text, offset)
        batch = Batch(self._documents(block, columns), partial(self.origin, text, offset))
        for line, cause in sorted(block.faults.items()):
            reject(partial(self.stretch.fault, offset, cause, line))
        if block.faults:
            return batch.where([line not in block.faults for line in block.lines])
        return batch

    def origin(self, text: bytes, offset: int, index: int) -> Origin:
        block = self.block(text, offset)
        document = plain(self._documents(block, self.columns(None))[index])
        return Origin(document, self.stretch.place(offset, block.lines[index]))

    def _documents(self, block: Block, columns: list[Column]) -> list[Document]:
        """A cell that is not of its column's type is added to the block's faults."""
        documents = [Document() for _ in block.lines]
        for number, path, _ in columns:
            name = self.names[number]
            values, top, is_nested = self._values(block, name), str(path[0]), len(path) > 1
            for document, line, cell in zip(
                documents, block.lines, block.columns[name], strict=True
            ):
                if cell not in values:
                    if cell:
                        block.faults.setdefault(line, self._misfit(name, cell))
                elif is_nested:
                    put(document, path, values[cell])
                else:
                    document[top] = values[cell]
        return documents

    def _values(self, block: Block, name: str) -> dict[str, object]:
        kind, date_order = self.types.get(name, _TEXT)
        convert, values = converter(kind, self.stretch.file.options, date_order), {}
        for cell in set(block.columns[name]) - {""}:
            try:
                values[cell] = convert(cell)
            except (ValueError, OverflowError):
                continue
        return values

    def _misfit(self, name: str, cell: str) -> str:
        return (
            f"{cell!r:.60} in column {name!r} is no {self.types[name].kind}; if it means no value, "
            f"pass --missing {cell!r:.60}, or else --types {name}:text"
        )
