"""A number that is written with its currency or its unit: $30.50, (5.00), 12% or 12.5 kg."""

import re
from typing import NamedTuple

_SPACE = "[ \u00a0\u202f]"
_SIGN = "[A-Z]{0,3}[$\u00a2\u00a3\u00a5\u20a0-\u20c0]"
_CODES = (
    "AED|ARS|AUD|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|"
    "KRW|MXN|MYR|NGN|NOK|NZD|PHP|PKR|PLN|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR|"
    r"kr\.?|Rs\.?|Rp|z\u0142"
)
_UNITS = (
    "%|[mk]?g|lbs?|oz|[mck]m|mi|ft|m[lL]|gal|[kKMGT]i?B|ms|secs?|mins?|hrs?|hours?|days?|pcs?|"
    "units?|[kM]Wh?|\u00b0[CF]?|k?m[\u00b2\u00b3]|km/h|mph|K\u010d|Ft|\u5143|\u5186"
)
_SHORT_UNITS = "[mlLshtW]|in"  # Without a space, these would take in 1990s and 2in.
_LEADING = rf"(?P<outer>[-+\u2212(]?)(?:(?P<before>{_SIGN}|(?:{_CODES})(?={_SPACE})){_SPACE}*)"
# These two are compiled on first use, since that would add to the start of every command.
_AMOUNT = (
    rf"{_LEADING}?(?P<inner>[-\u2212(]?)"
    r"(?P<number>\.?[0-9](?:[0-9.,' \u00a0\u202f\u2019]*[0-9])?)(?P<closing>\)?)"
    rf"(?:{_SPACE}?(?P<after>{_SIGN}|{_CODES}|{_UNITS}|(?<={_SPACE})(?:{_SHORT_UNITS})))?"
    r"(?P<last>[-)]?)"
)
_PRICE = rf"{_LEADING}[0-9]"
_SIGNS = {"": "", "+": "", "-": "-", "\u2212": "-", "()": "-"}


class Amount(NamedTuple):
    number: str
    unit: str


def amount_of(text: str) -> Amount:
    """A cell that is no amount is given back as the number, with no unit."""
    if len(text) < 64 and (match := re.fullmatch(_AMOUNT, text)):
        unit = " ".join(filter(None, match.group("before", "after")))
        marks = "".join(match.group("outer", "inner", "closing", "last"))
        # Plain (1) is more likely a footnote, and 1- the start of a range.
        is_debt = _SIGNS.get(marks) == "-" and re.search("[.,]", text)
        if marks in _SIGNS and (unit or is_debt):
            singular = unit.removesuffix("s") if len(unit) > 2 else unit
            return Amount(_SIGNS[marks] + match["number"], singular)
    return Amount(text, "")


def starts_as_a_price(text: str) -> bool:
    return bool(re.match(_PRICE, text))
