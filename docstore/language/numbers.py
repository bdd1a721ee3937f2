"""Arithmetic across BSON's four kinds of number. A result has the widest of its operands."""

import decimal
import math
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from bson import Int64

from docstore.language.values import INT32, INT64, Number
from mapreduce.native.scalars import DECIMAL128

EXACT = decimal.Context(prec=13_000, traps=[])  # Spans every exponent of a Decimal128.
_DOUBLE_DIGITS = decimal.Context(prec=15, traps=[])


def is_long(number: object) -> bool:
    return type(number) is Int64 or (type(number) is int and number not in INT32)


def fitted(result: int, *operands: object) -> Number:
    """An integer result: a long if it or an operand is one, and past that a double."""
    if result not in INT64:
        return float(result)
    return Int64(result) if result not in INT32 or any(map(is_long, operands)) else result


def as_decimal(number: Number) -> Decimal:
    """As on the server, a double gives exactly 15 digits."""
    if not isinstance(number, float) or not number or not math.isfinite(number):
        return Decimal(number)
    rounded = _DOUBLE_DIGITS.create_decimal_from_float(number)
    return DECIMAL128.quantize(rounded, Decimal(f"1E{rounded.adjusted() - 14}"))


def is_finite(number: Number) -> bool:
    return number.is_finite() if isinstance(number, Decimal) else math.isfinite(number)


def _widening(
    plain: Callable[[Any, Any], Any], of_decimals: Callable[[Decimal, Decimal], Decimal]
) -> Callable[[Number, Number], Number]:
    def apply(left: Number, right: Number) -> Number:
        if type(left) is Decimal or type(right) is Decimal:
            return of_decimals(as_decimal(left), as_decimal(right))
        result = plain(left, right)
        return result if type(result) is float else fitted(result, left, right)

    return apply


def _remainder(left: Any, right: Any) -> Any:
    """A remainder has the dividend's sign, where Python's % gives it the divisor's."""
    if isinstance(left, float) or isinstance(right, float):
        return math.nan if math.isinf(left) else math.fmod(left, right)
    return abs(left) % abs(right) * (-1 if left < 0 else 1)


plus = _widening(operator.add, DECIMAL128.add)
minus = _widening(operator.sub, DECIMAL128.subtract)
times = _widening(operator.mul, DECIMAL128.multiply)
quotient = _widening(lambda left, right: float(left) / float(right), DECIMAL128.divide)
remainder = _widening(_remainder, DECIMAL128.remainder)
