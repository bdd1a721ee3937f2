"""What one cell's text may stand for: a number, a truth value or a date."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from docstore.backends.files.csv.amounts import amount_of, starts_as_a_price
from docstore.backends.files.read_options import ReadOptions
from docstore.language.moments import MONTH_NUMBERS
from mapreduce.native.scalars import DECIMAL128, as_bson_scalar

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

_TIME = (
    r"(?:(?:[T:]|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<zone>[-+]\d\d(?::?\d\d)?))?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DATE_SPELLINGS = [
    re.compile(spelling + _TIME, re.IGNORECASE | re.ASCII)
    for spelling in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)(?P<mark>[-/])(?P<next>\d\d?)(?P=mark){_YEAR}",
        # With dots, 1.2.10 is more likely a version.
        rf"(?=\d\d\.\d\d|.*\.\d{{4}})(?P<first>\d\d?)\.(?P<next>\d\d?)\.{_YEAR}",
        rf"{_WEEKDAY}(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /](?P<month>[a-z]+)\.?,?[- /]{_YEAR}",
        rf"{_WEEKDAY}(?P<month>[a-z]+)\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{{4}})",
    )
]


def _plain_number(text: str, mark: str | None) -> str:
    text = text.replace("\u2212", "-")
    if mark and _WRITTEN_WITH[mark].fullmatch(text):
        return text.translate(_TO_PLAIN[mark])
    if mark == "," and "." in text:
        raise ValueError(text)
    return text


def shape_of(text: str, mark: str | None) -> str:
    """One of `_SHAPES` or of the dates', "marked" for a number such as 1,234, or "word".

    An amount has the shape of its number. A "price" such as $1.2M has no plain one.
    """
    if shape := _date_shape(text):
        return shape
    number, unit = amount_of(text)
    if (shape := _number_shape(number, mark)) == "word" and starts_as_a_price(text):
        return "price"
    return "int" if shape == "code" and unit else shape


def _number_shape(text: str, mark: str | None) -> str:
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
        return _plain_number(amount_of(text).number, options.decimal)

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

    converters: dict[str, Callable[[str], object]] = {
        "text": str,
        "int": integer,
        "float": real,
        "decimal": decimal,
        "bool": boolean,
        "date": lambda text: _date_of(text, date_order),
    }
    return converters[kind]


def _date_shape(text: str) -> str | None:
    """Say which order of day, month and year a text needs, or None if it is not a date.

    The answer is "date" if the order makes no difference, an order such as "dmy" if no other can
    read the text, and "either" if several can and they disagree.
    """
    if not (parts := _date_parts(text)):
        return None
    readings = {}
    for order in _date_orders(parts):
        with suppress(ValueError):
            readings[order] = _assembled_date(parts, order)
    if len(readings) > 1:
        return "date" if len(set(readings.values())) == 1 else "either"
    return next(iter(readings), None)


def _date_orders(parts: dict[str, str]) -> tuple[str, ...]:
    if "first" not in parts:
        return ("date",)
    if len(parts["first"]) != 2 or len(parts["year"]) != 2:
        return "dmy", "mdy"
    # 20-01-15 may be ISO's spelling cut short, and 10.15.07 is more likely a version.
    return {"-": ("dmy", "mdy", "ymd"), "/": ("dmy", "mdy")}.get(parts.get("mark", ""), ("dmy",))


def _date_of(text: str, order: str | None) -> datetime:
    if parts := _date_parts(text):
        return _assembled_date(parts, order)
    utc: datetime = as_bson_scalar(datetime.fromisoformat(text))
    return utc


def _date_parts(text: str) -> dict[str, str] | None:
    if len(text) < 64 and text[-1:].isalnum():
        for spelling in _DATE_SPELLINGS:
            if match := spelling.fullmatch(text):
                return match.groupdict("")
    return None


def _assembled_date(parts: dict[str, str], order: str | None) -> datetime:
    if "first" in parts and order == "ymd":
        if len(parts["year"]) != 2:
            raise ValueError("the year comes last")
        day, month, parts = parts["year"], parts["next"], parts | {"year": parts["first"]}
    elif "first" in parts:
        day, month = (parts["first"], parts["next"])[:: -1 if order == "mdy" else 1]
    else:
        day, month = parts["day"], parts["month"]
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # As POSIX has it.
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    number = MONTH_NUMBERS.get(month.lower()) or int(month)
    clock = f"{hour:02}:{parts['minute'] or '00'}:{parts['second'] or '00'}{parts['zone']}"
    moment = datetime.fromisoformat(f"{year:04}-{number:02}-{int(day):02}T{clock}")
    utc: datetime = as_bson_scalar(moment)
    return utc
