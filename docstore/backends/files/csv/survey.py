"""Read every row once, on every core, to give each column one type."""

import pickle
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from docstore.backends.files.contents import File
from docstore.backends.files.csv.amounts import amount_of
from docstore.backends.files.csv.cells import FLOAT, INTEGER, shape_of
from docstore.backends.files.csv.samples import samples_of
from docstore.backends.files.csv.table import Block, ColumnType, Table
from docstore.backends.files.read_options import ReadOptions
from docstore.backends.files.stretches import in_bundles
from mapreduce.data.partitions import Bundle, Partition
from mapreduce.errors import BadInput, refusal, suggestion
from mapreduce.executors.executor import shuffle
from mapreduce.executors.settings import Settings
from mapreduce.native import Groups
from mapreduce.shuffle.runs import Run
from mapreduce.shuffle.tasks import Task

_ALL_OF = {
    shape: re.compile(rf"(?:(?:{pattern})\0)*+")
    for shape, pattern in (("int", INTEGER), ("float", FLOAT))
}
_MAY_GROUP_THOUSANDS = re.compile(rf"|{INTEGER}|-?[1-9][0-9]{{0,2}}\.[0-9]{{3}}")
_NUMBERS = ("int", "float", "marked")
_FAMILIES = {
    "numbers": (*_NUMBERS, "price"),
    "dates": ("date", "dmy", "mdy", "ymd", "either"),
    "true and false": ("bool",),
}


class _Example(NamedTuple):
    cell: str
    place: Callable[[], str]

    def fault(self, cause: str) -> BadInput:
        return BadInput(self.place(), f"{self.cell!r:.60} {cause}")


class _Cells(NamedTuple):
    """Some of a column's cells, in order. One may be counted for others of its shape."""

    counts: dict[str, int]
    find: Callable[[str], tuple[int, int]]
    """Where a cell first stands: an offset in the stretch, and how many lines below that."""


@dataclass
class _Column:
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, _Example] = field(default_factory=dict)
    has_decimal_point: bool = False
    """Where semicolons part the cells, 1.234 alone may well be a thousand."""

    units: dict[str, _Example] = field(default_factory=dict)
    """An example of each unit that its numbers are in. A plain number's unit is empty."""
    is_text: bool = True
    """Whether the files themselves say that every cell is text."""

    def add(self, rows: Table, cells: _Cells, mark: str | None) -> None:
        def example(cell: str) -> _Example:
            return _Example(
                cell, partial(replace(rows.stretch, held=None).place, *cells.find(cell))
            )

        self.has_decimal_point |= not rows.may_have_decimal_commas or not all(
            _MAY_GROUP_THOUSANDS.fullmatch(amount_of(cell).number) for cell in cells.counts
        )
        for shape, cell, count in _shapes(cells.counts, mark):
            self.counts[shape] += count
            if shape not in self.examples:
                self.examples[shape] = example(cell)
            if shape in _NUMBERS and (unit := amount_of(cell).unit) not in self.units:
                self.units[unit] = example(cell)

    def merge(self, later: "_Column") -> None:
        self.has_decimal_point |= later.has_decimal_point
        self.is_text &= later.is_text
        self.counts += later.counts
        self.examples = later.examples | self.examples
        self.units |= {unit: each for unit, each in later.units.items() if unit not in self.units}

    def fault(self, shape: str, cause: str) -> BadInput:
        return self.examples[shape].fault(cause)


def _cells_of(rows: Table) -> Iterator[tuple[str, _Cells]]:
    scanner = rows.scanner(rows.stretch.read())
    if scanner and (samples := samples_of(scanner)) is not None:
        for name, (counts, offsets) in zip(rows.names, samples, strict=True):
            yield name, _Cells(counts, partial(_find_sample, offsets))
        return
    for offset, text in rows.texts():
        block = rows.block(text, offset)  # The job itself reports a bad row.
        for name, cells in block.columns.items():
            yield name, _Cells(Counter(filter(None, cells)), partial(_find_cell, block, cells))


def _find_sample(offsets: dict[str, int], cell: str) -> tuple[int, int]:
    return offsets[cell], 0


def _find_cell(block: Block, cells: list[str], cell: str) -> tuple[int, int]:
    return block.offset, block.lines[cells.index(cell)]


def _shapes(counts: dict[str, int], mark: str | None) -> Iterator[tuple[str, str, int]]:
    joined = "\0".join(counts) + "\0"
    for shape, pattern in _ALL_OF.items():
        if mark != "," and pattern.fullmatch(joined):
            yield shape, next(iter(counts)), sum(counts.values())
            return
    yield from ((shape_of(cell, mark), cell, count) for cell, count in counts.items())


@dataclass(frozen=True)
class _Survey:
    mark: str | None

    def map(self, partition: Partition, task: Task) -> list[Run]:
        assert isinstance(partition, Bundle)
        columns: defaultdict[str, _Column] = defaultdict(_Column)
        for rows in partition.parts:
            for name, cells in _cells_of(rows):
                columns[name].add(rows, cells, self.mark)
                columns[name].is_text &= name in rows.texts_only
        pairs = task.collector()
        for name, column in columns.items():
            pairs.add(name, column)
        return pairs.finish()

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        for name, parts in groups:
            whole = _Column()
            for part in parts:
                whole.merge(part)
            yield pickle.dumps((name, whole))


def typed(files: Sequence[File], read: Callable[[File], Iterable[Table]]) -> Iterator[Table]:
    """Read the files twice, so that a column has one type throughout all of them."""
    options = files[0].options
    untyped = in_bundles((rows for file in files for rows in read(file)), files[0])
    with shuffle(_Survey(options.decimal), untyped, Settings()) as output:
        columns: dict[str, _Column] = dict(map(pickle.loads, output.blocks))
    for name in options.types:
        if columns and name not in columns:
            raise refusal(f"--types names no column {name!r}; {suggestion(name, columns)}")
    types = {name: _settled(name, column, options) for name, column in columns.items()}
    return (replace(rows, types=types) for file in files for rows in read(file))


def _settled(name: str, column: _Column, options: ReadOptions) -> ColumnType:
    kind = options.types.get(name) or _inferred(name, column, options)
    doubtful = "marked" if column.has_decimal_point or options.decimal else "float"
    is_number = kind in ("int", "float", "decimal")
    if is_number:
        _check_units(name, column, is_named=name in options.types)
    if is_number and column.counts[doubtful]:
        raise column.fault(
            doubtful,
            f"in column {name!r} may have a decimal mark or a thousands separator; name the "
            f"decimal mark with --decimal , or --decimal . (or pass --types {name}:text)",
        )
    return ColumnType(
        kind, options.date_order or _date_order(name, column) if kind == "date" else None
    )


def _check_units(name: str, column: _Column, is_named: bool) -> None:
    """A plain number may stand among amounts only if the user has named the column's type."""
    units = [unit for unit in column.units if unit]
    if len(units) > 1:
        raise column.units[units[1]].fault(
            f"and {column.units[units[0]].cell!r} in column {name!r} are in different currencies "
            f"or units; convert one, or pass --types {name}:text"
        )
    if units and "" in column.units and not is_named:
        raise column.units[""].fault(
            f"has no unit, and {column.units[units[0]].cell!r} in column {name!r} has; if they are "
            f"in the same, pass --types {name}:float, or else --types {name}:text"
        )
    if column.counts["price"] and not is_named:
        raise column.fault(
            "price",
            f"in column {name!r} is no plain amount; write it out in digits, "
            f"or pass --types {name}:text",
        )


def _inferred(name: str, column: _Column, options: ReadOptions) -> str:
    counts, has_amounts = column.counts, any(column.units) or column.counts["price"]
    if column.is_text and not has_amounts:
        return "text"
    family = max(_FAMILIES, key=lambda each: sum(counts[shape] for shape in _FAMILIES[each]))
    odd = [shape for shape in column.examples if shape not in _FAMILIES[family]]
    has_codes = family == "numbers" and counts["code"] and not counts["float"]
    is_mostly_odd = 2 * sum(counts[shape] for shape in odd) > counts.total()
    if not counts or is_mostly_odd or (has_codes and not has_amounts):
        return "text"
    if odd:
        raise column.fault(
            odd[0],
            f"stands among {family} in column {name!r}; if it means no value, pass --missing "
            f"{column.examples[odd[0]].cell!r:.60}, or else --types {name}:text"
            + ("" if options.pattern else "; if its row is the header, --header-line"),
        )
    if family == "numbers":
        return "float" if counts["float"] or counts["marked"] else "int"
    return "date" if family == "dates" else "bool"


def _date_order(name: str, column: _Column) -> str | None:
    orders = [order for order in ("dmy", "mdy", "ymd") if column.counts[order]]
    if len(orders) > 1:
        raise column.fault(
            orders[1],
            f"is in the order {orders[1]}, and {column.examples[orders[0]].cell!r} in column "
            f"{name!r} in {orders[0]}; mend one, or pass --types {name}:text",
        )
    if column.counts["either"] and not orders:
        raise column.fault(
            "either",
            f"in column {name!r} can be read as more than one date; "
            "pass --date-order dmy, mdy or ymd",
        )
    return next(iter(orders), None)
