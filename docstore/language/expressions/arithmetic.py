"""Expressions on numbers."""

import decimal
import math
import operator
import random
from collections.abc import Callable
from decimal import Decimal
from functools import partial, reduce
from typing import Final

from bson import Int64

from docstore.language.expressions.scope import Operator
from docstore.language.expressions.signatures import named, positional
from docstore.language.moments import Date, date_at
from docstore.language.numbers import (
    EXACT,
    as_decimal,
    fitted,
    is_finite,
    minus,
    plus,
    quotient,
    remainder,
    times,
)
from docstore.language.operands import mismatch
from docstore.language.values import INT64, Number, is_nan, is_null, is_number
from mapreduce.errors import codes, refusal
from mapreduce.native.scalars import DECIMAL128, millis_of


def _add(*operands: object) -> object:
    total: Number | None = None
    has_date = False
    for operand in operands:
        if is_null(operand):
            return None
        if isinstance(operand, Date) and not has_date:
            operand, has_date = millis_of(operand) + _whole_millis(total or 0), True
            total = None
        elif isinstance(operand, Date):
            raise refusal("$add takes at most one date; use $subtract", codes.TWO_DATES_ADDED)
        elif not is_number(operand):
            raise mismatch("$add", "numbers and at most one date", operand)
        elif has_date:
            operand = _whole_millis(operand)
        total = operand if total is None else plus(total, operand)
    if total is None:
        return 0
    return date_at(int(total)) if has_date else total


def _whole_millis(number: Number) -> int:
    if not is_finite(number):
        raise refusal(f"a date cannot be moved by {number}", codes.OVERFLOW)
    rounding = decimal.ROUND_HALF_UP if isinstance(number, float) else decimal.ROUND_HALF_EVEN
    return int(Decimal(number).to_integral_value(rounding))


def _subtract(left: object, right: object) -> object:
    if is_number(left) and is_number(right):
        return minus(left, right)
    if is_null(left) or is_null(right):
        return None
    if isinstance(left, Date) and isinstance(right, Date):
        if (span := millis_of(left) - millis_of(right)) not in INT64:
            raise refusal("the span between these dates overflows a long", codes.OVERFLOW)
        return Int64(span)
    if isinstance(left, Date) and is_number(right):
        return date_at(millis_of(left) - _whole_millis(right))
    wanted = "two numbers, two dates, or a date and a number"
    raise mismatch("$subtract", wanted, [left, right])


def _multiply(*factors: Number) -> Number:
    return reduce(times, factors) if factors else 1


def _dividing(name: str, divide: Callable[[Number, Number], Number]) -> Operator:
    def apply(dividend: Number, divisor: Number) -> Number:
        if not is_nan(divisor) and divisor == 0:
            has_decimal = Decimal in (type(dividend), type(divisor))
            code = codes.DECIMAL_MOD_BY_ZERO if has_decimal else codes.MOD_BY_ZERO
            code = code if divide is remainder else codes.BAD_VALUE
            raise refusal(f"cannot {name} by zero; guard it with $cond", code)
        return divide(dividend, divisor)

    return positional(apply)


def _abs(number: Number) -> Number:
    if isinstance(number, int) and number == INT64.start:
        raise refusal("the $abs of the lowest long does not fit in one", codes.ABS_OVERFLOW)
    if isinstance(number, Decimal):
        return number.copy_abs()
    return fitted(abs(number), number) if isinstance(number, int) else abs(number)


def _rounded(rounding: str, number: Number, place: int = 0) -> Number:
    if not -20 <= place <= 100:
        name = "$trunc" if rounding == decimal.ROUND_DOWN else "$round"
        raise mismatch(name, "a place from -20 to 100", place, 1)
    if not is_finite(number) or (isinstance(number, int) and place >= 0):
        return number
    result = Decimal(number).quantize(Decimal(f"1E{-place}"), rounding, EXACT)
    if not isinstance(number, int):
        return float(result) if isinstance(number, float) else DECIMAL128.create_decimal(result)
    if int(result) not in INT64:
        raise refusal(f"rounding {number} at {place} overflows a long", codes.ROUND_OVERFLOW)
    return fitted(int(result), number)


def _to_whole(rounding: str, number: Number) -> Number:
    """`$ceil` and `$floor` take no place, so their signature must have none."""
    return _rounded(rounding, number)


def _pow(base: Number, exponent: Number) -> Number:
    if not is_nan(base) and not is_nan(exponent) and base == 0 and exponent < 0:
        raise refusal("$pow cannot raise 0 to a negative power", codes.ZERO_TO_NEGATIVE_POWER)
    if isinstance(base, Decimal) or isinstance(exponent, Decimal):
        return DECIMAL128.power(as_decimal(base), as_decimal(exponent)) if exponent else Decimal(1)
    if isinstance(base, int) and isinstance(exponent, int):
        is_whole = abs(base) <= 1 or 0 <= exponent < 64
        if is_whole and (exact := base ** abs(exponent)) in INT64:
            return fitted(exact, base, exponent)
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 else math.inf
    except ValueError:
        return math.nan


def _real(
    of_float: Callable[..., float],
    of_decimal: Callable[[Decimal], Decimal] | None = None,
    undefined: int = codes.OUTSIDE_DOMAIN,
) -> Operator:
    def apply(number: Number) -> Number:
        if isinstance(number, Decimal):
            if of_decimal is None:
                raise _no_decimals()
            result = of_decimal(number)
            if number.is_nan() or not (result.is_nan() or result == -math.inf):
                return result
        else:
            try:
                return of_float(number)
            except OverflowError:
                return math.copysign(math.inf, of_float(math.copysign(1, number)))
            except ValueError:
                pass
        raise refusal(
            f"{of_float.__name__} is not defined for {number}; guard it with $cond", undefined
        )

    return positional(apply)


def _no_decimals() -> Exception:
    return refusal("trigonometry on a decimal is not supported; wrap it in $toDouble")


def _log(number: Number, base: Number) -> Number:
    is_undefined = not is_nan(number) and number <= 0
    if is_undefined or (not is_nan(base) and (base <= 0 or base == 1)):
        raise refusal(
            f"$log is not defined for {number} in base {base}; guard it with $cond",
            codes.LOG_UNDEFINED if is_undefined else codes.BAD_LOG_BASE,
        )
    if isinstance(number, Decimal) or isinstance(base, Decimal):
        return DECIMAL128.divide(DECIMAL128.ln(as_decimal(number)), DECIMAL128.ln(as_decimal(base)))
    return math.log(number) / math.log(base)


def _atan2(rise: Number, run: Number) -> float:
    if isinstance(rise, Decimal) or isinstance(run, Decimal):
        raise _no_decimals()
    return math.atan2(rise, run)


def _bitwise(join: Callable[[int, int], int], start: int, *operands: int | Int64) -> Number:
    return fitted(reduce(join, map(int, operands), start), *operands)


def _bit_not(operand: Number) -> Number:
    if not isinstance(operand, int):
        raise mismatch("a bitwise operator", "integers", operand)
    return _bitwise(operator.xor, -1, operand)


OPERATORS: Final[dict[str, Operator]] = {
    "$add": positional(_add),
    "$subtract": positional(_subtract),
    "$multiply": positional(_multiply),
    "$divide": _dividing("$divide", quotient),
    "$mod": _dividing("$mod", remainder),
    "$abs": positional(_abs),
    "$round": positional(partial(_rounded, decimal.ROUND_HALF_EVEN)),
    "$trunc": positional(partial(_rounded, decimal.ROUND_DOWN)),
    "$ceil": positional(partial(_to_whole, decimal.ROUND_CEILING)),
    "$floor": positional(partial(_to_whole, decimal.ROUND_FLOOR)),
    "$pow": positional(_pow),
    "$sqrt": _real(math.sqrt, DECIMAL128.sqrt, codes.NEGATIVE_ROOT),
    "$exp": _real(math.exp, DECIMAL128.exp),
    "$ln": _real(math.log, DECIMAL128.ln, codes.LN_UNDEFINED),
    "$log10": _real(math.log10, DECIMAL128.log10, codes.LOG10_UNDEFINED),
    "$log": positional(_log),
    **{
        f"${name}": _real(getattr(math, name))
        for plain in ("sin", "cos", "tan")
        for name in (plain, f"a{plain}", f"{plain}h")
    },
    "$atan2": positional(_atan2),
    "$degreesToRadians": _real(math.radians),
    "$radiansToDegrees": _real(math.degrees),
    "$bitAnd": positional(partial(_bitwise, operator.and_, -1)),
    "$bitOr": positional(partial(_bitwise, operator.or_, 0)),
    "$bitXor": positional(partial(_bitwise, operator.xor, 0)),
    "$bitNot": positional(_bit_not),
    "$rand": named(lambda: random.random()),
}
