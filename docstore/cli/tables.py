"""Results for a terminal: a table, or bars."""

import math
from collections.abc import Sequence

from bson import Decimal128
from rich import box
from rich.bar import Bar
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from docstore.cli.messages import harmless, say
from docstore.language.values import Doc
from docstore.syntax.cells import flattened, short_text_of

_SHOWN_CHARACTERS = 500


def print_table(documents: list[Doc], plot: bool, stderr: bool) -> None:
    Console(stderr=stderr).print(_table(documents, plot))


def _table(documents: list[Doc], plot: bool) -> Table:
    rows = [dict(flattened(document)) for document in documents]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, expand=plot)
    columns: list[Sequence[RenderableType]] = []
    for name in dict.fromkeys(name for row in rows for name in row):
        numbers = [_number(row.get(name)) for row in rows]
        is_numeric = any(number is not None for number in numbers)
        table.add_column(_text(name), justify="right" if is_numeric else "left", overflow="fold")
        columns.append([_text(row[name]) if name in row else "" for row in rows])
        if plot and is_numeric and name.partition(".")[0] != "_id":
            table.add_column(ratio=1)
            columns.append(_bars([number or 0.0 for number in numbers]))
    if plot and all(column.ratio is None for column in table.columns):
        say("warning: the results hold no numbers to plot")
    for cells in zip(*columns, strict=True):
        table.add_row(*cells)
    return table


def _text(value: object) -> Text:
    """Rich would read markup in a str, but not in a Text."""
    return Text(harmless(short_text_of(value, _SHOWN_CHARACTERS)))


def _number(value: object) -> float | None:
    if isinstance(value, Decimal128):
        value = float(value.to_decimal())
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    return None


def _bars(numbers: list[float]) -> list[Bar]:
    low, high = min(0, *numbers), max(0, *numbers)
    return [Bar(high - low or 1, min(each, 0) - low, max(each, 0) - low) for each in numbers]
