"""A stretch of a table's rows."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

from docstore.backends.files.csv.layout import Layout, reader_of
from docstore.backends.files.stretches import Stretch, StretchPartition, pieces
from mapreduce.data.partitions import BATCH_BYTES
from mapreduce.errors import BadInput


@dataclass(frozen=True)
class Block:
    """Some rows, by column. An empty cell is an empty string."""

    columns: dict[str, list[str]]
    lines: list[int]
    """Each row's line, counted from the block's."""
    stretch: Stretch
    offset: int

    def place(self, row: int) -> str:
        line = self.stretch.line_at(self.offset) + self.lines[row]
        return f"{self.stretch.file.name}, line {line}"


@dataclass(frozen=True)
class Rows(StretchPartition):
    layout: Layout

    def blocks(self, on_fault: Callable[[BadInput], None]) -> Iterator[Block]:
        names, missing = self.layout.names, set(self.stretch.file.options.missing)
        for offset, piece in pieces(self.stretch.read(), self.layout.after_last_row, BATCH_BYTES):
            rows, lines = self._rows(piece, offset, on_fault)
            columns = [list(map(str.strip, each)) for each in zip_longest(*rows, fillvalue="")]
            columns += [[""] * len(rows)] * (len(names) - len(columns))
            if missing:
                columns = [["" if cell in missing else cell for cell in each] for each in columns]
            yield Block(dict(zip(names, columns, strict=False)), lines, self.stretch, offset)

    def _rows(
        self, piece: bytes, offset: int, on_fault: Callable[[BadInput], None]
    ) -> tuple[list[list[str]], list[int]]:
        def fault(cause: str) -> BadInput:
            return BadInput(Block({}, [line], self.stretch, offset).place(0), cause)

        reader = reader_of(self.stretch.text(piece, offset), self.layout.delimiter)
        rows, lines, line, width = [], [], 0, len(self.layout.names)
        try:
            for cells in reader:
                if len(cells) > width and "".join(cells[width:]).strip():
                    on_fault(
                        fault(
                            f"this row has {len(cells)} cells and the header {width}; quote a cell "
                            f"that holds {self.layout.delimiter!r}, or pass "
                            "--header-line or --delimiter"
                        )
                    )
                elif "".join(cells).strip():
                    rows.append(cells)
                    lines.append(line)
                line = reader.line_num
        except csv.Error as error:
            raise fault(f"{error}; a quote inside a quoted cell is written twice") from None
        return rows, lines
