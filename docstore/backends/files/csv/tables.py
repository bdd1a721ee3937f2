"""CSV rows as documents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from docstore.backends.files.contents import File
from docstore.backends.files.csv.cells import converter
from docstore.backends.files.csv.layout import layout_of, without_footer
from docstore.backends.files.csv.rows import Block, Rows
from docstore.backends.files.csv.survey import ColumnType, column_types
from docstore.backends.files.stretches import in_bundles, stretches
from mapreduce.data.partitions import Batch
from mapreduce.errors import BadInput, Origin
from mapreduce.native import Document, plain
from mapreduce.native.fields import Fields
from mapreduce.shuffle.tally import reject

_TEXT = ColumnType("text")


@dataclass(frozen=True)
class CsvStretch(Rows):
    types: dict[str, ColumnType]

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
        kind, date_order = self.types.get(name, _TEXT)
        convert = converter(kind, self.stretch.file.options, date_order)
        values = dict.fromkeys(filter(None, block.columns[name]))
        for cell in values:
            try:
                values[cell] = convert(cell)
            except (ValueError, OverflowError):
                raise BadInput(
                    block.place(block.columns[name].index(cell)),
                    f"{cell!r:.60} in column {name!r} is no {kind}; if it means no value, pass "
                    f"--missing {cell!r:.60}, or else --types {name}:text",
                ) from None
        return values

    def _origin(self, block: Block, index: int) -> Origin:
        return Origin(plain(self._documents(block, None)[index]), block.place(index))


def _path(name: str, names: Sequence[str]) -> list[str]:
    """As in mongoimport, `ship.city` is a field of `ship`. A name such as `No. of items` is not."""
    parts = name.split(".")
    clashes = any(".".join(parts[:end]) in names for end in range(1, len(parts)))
    is_path = len(parts) < 20 and all(part and " " not in part for part in parts)
    return parts if is_path and not clashes else [name]


def _stretches(files: Sequence[File], types: dict[str, ColumnType]) -> Iterator[CsvStretch]:
    for file in files:
        layout = layout_of(file)
        for stretch in without_footer(stretches(file, layout.after_last_row, layout.start), layout):
            yield CsvStretch(stretch, layout, types)


def csv_partitions(files: Sequence[File]) -> Iterator[CsvStretch]:
    """A column has one type throughout all of the files."""
    untyped = in_bundles(_stretches(files, {}), files[0])
    return _stretches(files, column_types(untyped, files[0].options))
