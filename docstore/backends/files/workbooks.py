"""A sheet of a workbook, through the `formats` extra. Its cells go the way of CSV's, as text."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from functools import lru_cache, reduce
from itertools import compress, islice
from typing import Any

import msgspec

from docstore.backends.files.contents import File
from docstore.backends.files.csv.layout import SAMPLE_ROWS, Layout, Row, named_by, table_lines
from docstore.backends.files.csv.survey import typed
from docstore.backends.files.csv.table import Line, Table
from docstore.backends.files.damage import blaming
from docstore.backends.files.signatures import OLD_OFFICE
from docstore.backends.files.stretches import Stretch
from docstore.backends.files.zips import entries_in
from mapreduce.errors import BadInput, library, suggestion
from mapreduce.native.scalars import MILLISECOND

# A sheet is read whole into memory.
_MOST_MIB = 256
_MOST_CELLS = 20_000_000
_STRETCH_CELLS = 20_000
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")  # Office names the encrypted stream so.
_MEND = "save the sheet as CSV, which has no limit"
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^>/]*>')


@dataclass(frozen=True)
class _Rows(Stretch):
    """It holds some of a sheet's `Line`s, as JSON. Each has the number of its row."""

    sheet: str = ""

    def place(self, offset: int, lines_below: int = 0) -> str:
        return f"{self.file.name}, sheet {self.sheet!r}, row {lines_below}"


@dataclass(frozen=True)
class SheetStretch(Table):
    def texts(self) -> Iterator[tuple[int, bytes]]:
        yield 0, self.stretch.read()

    def rows(self, text: bytes, offset: int) -> Iterator[Line]:
        return iter(msgspec.json.decode(text, type=list[Line]))


def workbook_partitions(files: Sequence[File]) -> Iterator[Table]:
    @lru_cache(maxsize=1)  # A lone workbook is parsed once, for the survey and for the job.
    def tables(number: int) -> list[Table]:
        with blaming(files[number]):
            return list(_Sheet(files[number]).tables())

    return typed(files, lambda file: tables(files.index(file)))


def _contents(file: File) -> bytes:
    _refuse_too_large(file, file.snapshot.size)
    with file.open() as stream:
        contents = stream.read((_MOST_MIB << 20) + 1)
    _refuse_too_large(file, len(contents))
    # An .xls is no zip archive, though it may hold its theme in one.
    if not contents.startswith(OLD_OFFICE) and zipfile.is_zipfile(io.BytesIO(contents)):
        _check_members(file, io.BytesIO(contents))
    return contents


def _check_members(file: File, contents: io.BytesIO) -> None:
    """Read every member, since calamine overlooks a wrong checksum and a member that is lost."""
    entries = entries_in(file.name, contents)
    _refuse_too_large(file, sum(each.file_size for each in entries))
    with zipfile.ZipFile(contents) as archive:
        for entry in entries:
            xml = archive.read(entry)
            if entry.filename.startswith("xl/worksheets/"):
                _refuse_far_cells(file, xml)


def _refuse_too_large(file: File, size: int) -> None:
    if size > _MOST_MIB << 20:
        raise BadInput(file.name, f"a workbook may be {_MOST_MIB} MiB when unpacked; {_MEND}")


def _refuse_far_cells(file: File, xml: bytes) -> None:
    """calamine makes room for a sheet's whole span at once, and aborts if there is none."""
    lowest = {cell[1]: cell[2] for cell in _FILLED_CELL.finditer(xml)}
    column = max(lowest, key=lambda letters: (len(letters), letters), default=b"")
    width = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, column, 0)
    height = max(map(int, lowest.values()), default=0)
    if width * height > _MOST_CELLS:
        raise BadInput(
            file.name,
            f"a sheet may span {_MOST_CELLS:,} cells, and one reaches column {column.decode()} "
            f"and row {height}; delete any stray cell there, or {_MEND}",
        )


def _chosen_sheet(file: File) -> Any:
    file.refuse_other_kinds("xlsx")
    calamine, wanted = library("python_calamine", "formats"), file.options.sheet
    contents = _contents(file)
    try:
        book = calamine.load_workbook(io.BytesIO(contents))
    except calamine.CalamineError:  # From a stream, it tries each format and gives no reason.
        cause = (
            "it is encrypted; save a copy with no password"
            if _ENCRYPTED in contents
            else "it is no workbook, or is damaged or encrypted; save it again as .xlsx, "
            "or if it is text, pass --format csv"
        )
        raise BadInput(file.name, cause) from None
    if wanted is not None:
        if wanted not in book.sheet_names:
            mend = suggestion(wanted, book.sheet_names)
            raise BadInput(file.name, f"it has no sheet {wanted!r}; {mend}")
        return book.get_sheet_by_name(wanted, load_merged_cells=False)
    shown = [
        book.get_sheet_by_name(each.name, load_merged_cells=False)
        for each in book.sheets_metadata
        if each.typ == calamine.SheetTypeEnum.WorkSheet
        and each.visible == calamine.SheetVisibleEnum.Visible
    ]
    filled = [sheet for sheet in shown if sheet.height]
    if len(filled) > 1:
        names = ", ".join(repr(sheet.name) for sheet in filled)
        raise BadInput(file.name, f"its sheets {names} all have data; choose one with --sheet")
    return next(iter(filled), None)


class _Sheet:
    def __init__(self, file: File) -> None:
        self._file, self._sheet = file, _chosen_sheet(file)
        self._error_type = library("python_calamine", "formats").CellError

    def tables(self) -> Iterator[Table]:
        if self._sheet is None or not self._sheet.height:
            return
        if self._sheet.height * self._sheet.width > _MOST_CELLS:
            raise BadInput(self._file.name, f"a sheet may span {_MOST_CELLS:,} cells; {_MEND}")
        rows = self._filled_rows()
        sample = list(islice(rows, SAMPLE_ROWS))
        top = [Row(number, number, self._texts(cells)) for number, cells in sample]
        header, names = named_by(self._file, top, self._place, is_prose=False)
        body = [row for row in (*sample, *rows) if not header or row[0] > header.line]
        del body[self._table_length(body, names) :]
        count = _STRETCH_CELLS // self._sheet.width + 1
        for start in range(0, len(body), count):
            yield self._table(body[start : start + count], names)

    def _place(self, row: int) -> str:
        return _Rows(self._file, 0, 0, sheet=self._sheet.name).place(0, row)

    def _filled_rows(self) -> Iterator[tuple[int, list[Any]]]:
        rows = self._sheet.to_python(preserve_errors=True)
        for number, cells in enumerate(rows, self._sheet.start[0] + 1):
            if any(type(cell) is not str or cell.strip() for cell in cells):
                yield number, cells

    def _table_length(self, body: list[tuple[int, list[Any]]], names: tuple[str, ...]) -> int:
        """How many of the rows belong to the table, and not to a footer."""
        if not (tail := dict(body[-SAMPLE_ROWS:])):
            return 0
        numbers = range(min(tail), max(tail) + 1)
        lines = [
            "\t".join(" ".join(text.split()) for text in self._texts(tail.get(number, []))).encode()
            for number in numbers
        ]
        layout, place = Layout("\t", names, 0, False), lambda index: self._place(numbers[index])
        end = numbers.start + table_lines(lines, layout, self._file.options.footer_lines, place)
        return len(body) - sum(number >= end for number in tail)

    def _table(self, rows: list[tuple[int, list[Any]]], names: tuple[str, ...]) -> Table:
        columns = zip(*(cells for _, cells in rows), strict=True)
        kinds = [set(map(type, cells)) for cells in columns]
        has_errors = any(self._error_type in each for each in kinds)
        lines = [(number, self._line(cells, len(names), has_errors)) for number, cells in rows]
        held = msgspec.json.encode(lines)
        words = {str, self._error_type}
        texts_only = frozenset(compress(names, (each <= words for each in kinds)))
        stretch = _Rows(self._file, 0, len(held), held, sheet=self._sheet.name)
        return SheetStretch(stretch, names, texts_only=texts_only)

    def _line(self, cells: list[Any], width: int, has_errors: bool) -> list[str] | str:
        texts = self._texts(cells)
        for cell in cells if has_errors else ():
            if type(cell) is self._error_type and cell.value not in self._file.options.missing:
                return (
                    f"a cell holds the error {cell.value}; mend its formula, or if it means no "
                    f"value, pass --missing {cell.value!r}"
                )
        if any(texts[width:]):
            return (
                f"this row has a cell past the header's {width} columns; name its column, "
                "or pass --header-line"
            )
        return texts[:width]

    def _texts(self, cells: list[Any]) -> list[str]:
        return [cell.strip() if type(cell) is str else self._text(cell) for cell in cells]

    def _text(self, cell: Any) -> str:
        match cell:
            case float() if cell.is_integer() and abs(cell) <= 2**53:
                return str(int(cell))
            case int() | float():
                return repr(cell).replace(".", self._file.options.decimal or ".")
            case date() | time():
                return cell.isoformat()
            case timedelta():
                return str(round(cell / MILLISECOND))
        return str(cell.value)
