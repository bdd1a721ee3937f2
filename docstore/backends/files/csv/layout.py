"""Find a table in a file: its delimiter, its header, and where its rows begin and end."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, NamedTuple

from docstore.backends.files.contents import File
from docstore.backends.files.csv.cells import shape_of
from docstore.backends.files.csv.scanner import after_last_quoted_row
from docstore.backends.files.decoding import bad_byte_in, decoded
from docstore.backends.files.stretches import Stretch, after_last_line
from mapreduce.data.encoding import MAX_DOCUMENT_BYTES
from mapreduce.errors import BadInput

if TYPE_CHECKING:
    from _csv import Reader

_SAMPLE_BYTES = 1024 * 1024
SAMPLE_ROWS = 200
_DECLARED = re.compile(r'"?sep=(.)"?[\r\n]', re.IGNORECASE)  # Excel's way to name the delimiter.
_FENCE = b"```"  # Markdown has one above a table and one below.
_TAIL_BYTES = 64 * 1024
_TOTAL = re.compile(rb'\W*(?:grand )?(?:totals?|sum)[:" ]*', re.IGNORECASE)


class Row(NamedTuple):
    line: int
    last_line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]
    start: int
    """The offset of the first row of data."""
    is_fenced: bool

    def after_last_row(self, data: bytes) -> int:
        if b'"' not in data:
            return after_last_line(data)
        end = after_last_quoted_row(data, self.delimiter.encode())
        if not end and len(data) >= MAX_DOCUMENT_BYTES:  # No row is this long: its quote is stray.
            return data.find(b"\n") + 1
        return end


def reader_of(lines: Iterable[str], delimiter: str) -> "Reader":
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_BYTES))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)


def layout_of(file: File) -> Layout:
    options = file.options
    start, head = file.head(_SAMPLE_BYTES)
    if len(head) + start >= _SAMPLE_BYTES:
        head = head[: after_last_line(head)]
    text = decoded(head)
    declared = _DECLARED.match(text)
    delimiter = options.delimiter or (declared[1] if declared else _likeliest_delimiter(text))
    rows = _sample(text, delimiter)
    opening = rows.pop(0) if rows and (declared or head.lstrip().startswith(_FENCE)) else None
    is_prose = text.count(delimiter) == text.count(f"{delimiter} ")
    header, names = named_by(file, rows, lambda line: f"{file.name}, line {line}", is_prose)
    if not names and text.strip(f"{delimiter} \r\n"):
        raise BadInput(file.name, "no header was found; check its quotes, or pass --fields")
    skipped = max((row.last_line for row in (opening, header) if row), default=0)
    above = head.splitlines(keepends=True)[:skipped]
    is_fenced = any(line.lstrip().startswith(_FENCE) for line in above)
    start += sum(map(len, above))
    return Layout(delimiter, names, start, is_fenced)


def named_by(
    file: File, rows: list[Row], place: Callable[[int], str], is_prose: bool
) -> tuple[Row | None, tuple[str, ...]]:
    """Find the header among a table's first rows, if it has one, and the columns' names."""
    options = file.options
    if options.header_line:
        header = next((row for row in rows if row.line >= options.header_line), None)
        if header is None and rows:
            raise BadInput(file.name, "no header was found there; check --header-line")
    else:
        header = None if options.fields or not rows else _header(rows, place, is_prose)
    if header and not options.fields and (cause := bad_byte_in("".join(header.cells))):
        raise BadInput(place(header.line), cause)
    return header, _checked_names(file, list(options.fields or (header.cells if header else [])))


def _sample(text: str, delimiter: str) -> list[Row]:
    """The first rows that have something in them."""
    rows: list[Row] = []
    reader, line = reader_of(io.StringIO(text, newline=""), delimiter), 1
    with suppress(csv.Error):  # The sample may end inside quotes. A real fault is reported later.
        for cells in reader:
            if any(stripped := list(map(str.strip, cells))):
                rows.append(Row(line, reader.line_num, stripped))
            if len(rows) == SAMPLE_ROWS:
                break
            line = reader.line_num + 1
    return rows


def _commonest(widths: Iterable[int]) -> tuple[int, int]:
    """How many rows have the commonest width over 1, and that width."""
    counts = Counter(width for width in widths if width > 1)
    return max(((count, width) for width, count in counts.items()), default=(0, 1))


def _likeliest_delimiter(text: str) -> str:
    def fit(delimiter: str) -> tuple[int, int]:
        rows = _sample(text, delimiter)
        count, width = _commonest(len(row.cells) for row in rows)
        # A mark in only a few rows of a single column is part of their text.
        is_table = count * 3 > len(rows) or (count and len(rows[0].cells) > 1)
        return (count, width) if is_table else (0, 1)

    best = max("\t;,|", key=fit)
    return best if fit(best)[0] else ","


def _header(rows: list[Row], place: Callable[[int], str], is_prose: bool) -> Row:
    titles = _title_rows(rows)
    header, below = rows[titles], rows[titles + 1 :]
    is_too_narrow = _reach(header) < 2 <= max(map(_reach, rows))
    if is_too_narrow or (titles and _may_be_one_column(rows[:titles], below, is_prose)):
        raise BadInput(
            place(rows[0].line),
            "this is a title, or the header of one column whose cells hold a delimiter; "
            "say which with --header-line, --fields or --delimiter",
        )
    if _may_be_a_title(header, below):
        raise BadInput(
            place(header.line),
            f"this stands apart like a title; pass --header-line {below[0].line} if it is one, "
            f"or else --header-line {header.line}",
        )
    for column, name in enumerate(header.cells):
        cells = [row.cells[column] for row in below if column < len(row.cells)]
        if _is_value(name) and (not cells or any(map(_is_value, cells))):
            raise BadInput(
                place(header.line),
                f"{name!r} looks like data, not a column's name; name the columns with "
                f"--fields a,b,c, or if this is the header, pass --header-line {header.line}",
            )
    return header


def _may_be_one_column(above: list[Row], below: list[Row], is_prose: bool) -> bool:
    if any(len(row.cells) > 1 for row in above):
        return False
    has_values = any(_is_value(cell) for row in below for cell in row.cells)
    return any(len(row.cells) == 1 for row in below[:-1]) or (is_prose and not has_values)


def _may_be_a_title(header: Row, below: list[Row]) -> bool:
    if len(below) < 2 or any(map(_is_value, below[0].cells)):
        return False
    return header.last_line + 1 < below[0].line and below[0].last_line + 1 == below[1].line


def _title_rows(rows: list[Row]) -> int:
    """Count the narrow rows above a full row of names. A short header is not among them."""
    _, usual = _commonest(map(_reach, rows))
    count = next(index for index, row in enumerate(rows) if _reach(row) >= usual)
    for row, following in pairwise(rows[: count + 1]):
        stands_apart = row.last_line + 1 < following.line or following is not rows[count]
        if _reach(row) > 1 and not stands_apart and not any(map(_is_value, row.cells)):
            return count - 1
    return 0 if all(_is_value(cell) for cell in rows[count].cells if cell) else count


def _reach(row: Row) -> int:
    """How many columns a row has, without the empty ones at its end."""
    return max(index for index, cell in enumerate(row.cells, 1) if cell)


def _is_value(cell: str) -> bool:
    return bool(cell) and shape_of(cell, None) != "word"


def _checked_names(file: File, names: list[str]) -> tuple[str, ...]:
    while names and not names[-1]:
        names.pop()
    names = [name.strip() or f"field{index}" for index, name in enumerate(names)]
    for name, count in Counter(names).items():
        if count > 1:
            raise BadInput(
                file.name,
                f"{count} columns are named {name!r}; rename them with --fields and --header-line",
            )
    return tuple(names)


def without_footer(
    stretches: Iterable[tuple[Stretch, memoryview]], layout: Layout
) -> Iterator[Stretch]:
    """Leave out the totals and notes below a table, or refuse a last line that looks like one."""
    waiting: deque[Stretch] = deque()
    tail = b""
    for stretch, data in stretches:
        waiting.append(stretch)
        tail = (tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        while stretch.start - waiting[0].start - waiting[0].size > _TAIL_BYTES:
            yield waiting.popleft()
    end = _end_of_table(waiting[-1], tail, layout) if waiting else 0
    for stretch in waiting:
        if (size := min(stretch.size, end - stretch.start)) > 0:
            yield replace(stretch, size=size, held=stretch.held and stretch.held[:size])


def _end_of_table(last: Stretch, tail: bytes, layout: Layout) -> int:
    lines = tail.splitlines(keepends=True)
    starts = list(accumulate(map(len, lines), initial=last.size - len(tail)))
    footer = last.file.options.footer_lines
    count = table_lines(lines, layout, footer, lambda index: last.place(starts[index]))
    return last.start + starts[count]


def table_lines(
    lines: list[bytes], layout: Layout, footer: int | None, place: Callable[[int], str]
) -> int:
    """How many of a file's last lines belong to its table."""
    end, mark = len(lines), layout.delimiter.encode()
    filled = [index for index, line in enumerate(lines) if line.replace(mark, b"").strip()]
    if footer is not None:
        return filled[-footer:][0] if footer and filled else end
    fences = [index for index in filled if lines[index].strip() == _FENCE]
    below = 0
    if layout.is_fenced and fences:
        inside = filled[: filled.index(fences[-1])]
        end, below, filled = fences[-1], len(filled) - len(inside), inside
    if len(filled) > 2 and len(layout.names) > 1:
        first, *rest = lines[filled[-1]].rstrip(b" \r\n" + mark).lstrip(mark).split(mark)
        stands_apart = filled[-1] - filled[-2] > filled[-2] - filled[-3]
        is_note = stands_apart and not rest and first.count(b'"') % 2 == 0
        is_total = _TOTAL.fullmatch(first) and sum(first + mark in line for line in lines) == 1
        if is_note or is_total:
            raise BadInput(
                place(filled[-1]),
                "this looks like a total or a note below the table; leave it out with "
                f"--footer-lines {below + 1}, or keep it with --footer-lines {below}",
            )
    return end
