"""What one cell's text may stand for."""

import re
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal

from docstore.backends.files.contents import ReadOptions
from docstore.backends.files.csv.dates import date_of, date_shape
from mapreduce.native.scalars import DECIMAL128

INTEGER = r"-?(?:0|[1-9][0-9]{0,17})"
FLOAT = r"[-+]?(?:(?:0|[1-9][0-9]*)\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?"

_SPACES = " '\u00a0\u202f\u2019"
_SHAPES = {
    "int": re.compile(rf"{INTEGER}|\+(?:0|[1-9][0-9]{{0,5}})"),
    "float": re.compile(rf"{FLOAT}|[-+]?[1-9](?:[eE][-+]?[0-9]{{1,2}}|[eE][-+][0-9]{{3}})"),
    # A postcode, a phone number or a long id: digits that are no quantity.
    "code": re.compile(r"[-+]?[0-9]+"),
    "bool": re.compile("true|false", re.IGNORECASE),
}
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[-+]?(?:[1-9][0-9]{{0,2}}(?:[{other}{_SPACES}][0-9]{{3}})+|[0-9]+)"
        rf"(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
_TO_PLAIN = {
    ".": str.maketrans("", "", f",{_SPACES}"),
    ",": str.maketrans(",", ".", f".{_SPACES}"),
}


def _plain_number(text: str, mark: str | None) -> str:
    text = text.replace("\u2212", "-")
    if mark and _WRITTEN_WITH[mark].fullmatch(text):
        return text.translate(_TO_PLAIN[mark])
    if mark == "," and "." in text:
        raise ValueError(text)
    return text


def shape_of(text: str, mark: str | None) -> str:
    """One of `_SHAPES` or of the dates', "marked" for a number such as 1,234, or "word"."""
    if shape := date_shape(text):
        return shape
    try:
        number = _plain_number(text, mark)
    except ValueError:
        return "word"
    for shape, pattern in _SHAPES.items():
        if pattern.fullmatch(number):
            return "int" if shape == "code" and _is_long_quantity(number) else shape
    is_marked = not mark and any(each.fullmatch(number) for each in _WRITTEN_WITH.values())
    return "marked" if is_marked and re.search(f"[,.{_SPACES}]", number) else "word"


def _is_long_quantity(digits: str) -> bool:
    return len(digits) < 21 and digits == str(int(digits)) and -(2**63) <= int(digits) < 2**63


def converter(kind: str, options: ReadOptions, date_order: str | None) -> Callable[[str], object]:
    """Make a function from a cell to a value of that type. It raises ValueError at a bad cell."""

    def number(text: str) -> str:
        if "_" in text:  # Python would take it for a separator.
            raise ValueError(text)
        return _plain_number(text, options.decimal)

    def integer(text: str) -> int:
        if not -(2**63) <= (value := int(number(text))) < 2**63:
            raise ValueError(text)
        return value

    def real(text: str) -> float:
        value = float(digits := number(text))
        if len(digits) > 15 and digits.lstrip("+-").isdigit() and value != int(digits):
            raise ValueError(text)  # A float would change this integer.
        return value

    def decimal(text: str) -> Decimal:
        if (value := DECIMAL128.create_decimal(number(text))).is_nan():
            raise ValueError(text)
        return value

    def boolean(text: str) -> bool:
        return ["false", "true", "0", "1", "no", "yes"].index(text.lower()) % 2 == 1

    def date(text: str) -> datetime:
        return date_of(text, date_order)

    converters: dict[str, Callable[[str], object]] = {
        "text": str,
        "int": integer,
        "float": real,
        "decimal": decimal,
        "bool": boolean,
        "date": date,
    }
    return converters[kind]
