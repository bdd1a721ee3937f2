"""Expressions on strings. As on a server, only ASCII letters have a case."""

from collections.abc import Callable, Iterator, Sized
from datetime import datetime
from decimal import Decimal
from functools import lru_cache, partial
from typing import Final

from bson import Regex
from pcre2._cy import PCRE2Code

from docstore.language.expressions.arrays import search_bounds
from docstore.language.expressions.conversions import to_string
from docstore.language.expressions.scope import Operator
from docstore.language.expressions.signatures import named, positional
from docstore.language.operands import mismatch
from docstore.language.regexes import compile_regex, matches_in, with_options
from docstore.language.values import INT32, Array, Doc, Number, is_null, is_number, truncated
from mapreduce.errors import codes, refusal
from mapreduce.native.scalars import DECIMAL128

_SPACES = "\0\t\n\v\f\r \xa0\u1680" + "".join(map(chr, range(0x2000, 0x200B)))


def _as_text(name: str, value: object) -> str:
    """The oldest operators take a number or a date too, and null for an empty string."""
    if type(value) is float:
        return f"{value:g}"
    if isinstance(value, str | datetime) or is_number(value):
        return to_string(value)
    if is_null(value):
        return ""
    raise mismatch(name, "a string, a number or a date", value)


def _concat(*texts: str) -> str:
    return "".join(texts)


def _split(text: str, separator: str) -> Array:
    if not separator:
        raise refusal("$split needs a separator that is not empty", codes.EMPTY_SEPARATOR)
    return text.split(separator)


def _recased(name: str, change: Callable[[bytes], bytes], text: object) -> str:
    return change(_as_text(name, text).encode()).decode()


def _compare_ignoring_case(left: object, right: object) -> int:
    first, second = (_as_text("$strcasecmp", text).encode().upper() for text in (left, right))
    return (first > second) - (first < second)


def _code_points(text: object, start: int, count: int) -> str:
    if count < 0:  # A server looks at the count's sign before the start's.
        raise mismatch("$substrCP", "a count from 0", count, 2)
    start, count = search_bounds("$substrCP", start, count, position=1)
    return _as_text("$substrCP", text)[start : start + count]


def _bytes(text: object, start: Number, count: Number) -> str:
    # A server cuts off a double's fraction, but rounds a decimal.
    first, length = (
        truncated(DECIMAL128.to_integral_value(each) if isinstance(each, Decimal) else each)
        for each in (start, count)
    )
    if first is None or first < 0:
        raise mismatch("$substrBytes", "a start from 0", start, 1)
    if length is None:
        raise mismatch("$substrBytes", "a length", count, 2)
    rest = _as_text("$substrBytes", text).encode()[first:]
    code = codes.SPLIT_FIRST_CHARACTER
    try:
        rest.decode()
        code = codes.SPLIT_LAST_CHARACTER
        return (rest if length < 0 else rest[:length]).decode()
    except UnicodeDecodeError:
        raise refusal("$substrBytes would cut a character in two; use $substrCP", code) from None


def _length(measure: Callable[[str], Sized], text: str) -> int:
    return len(measure(text))


def _index_of(
    name: str, text: str, part: object, start: object = 0, end: object = INT32[-1]
) -> int:
    if type(part) is not str:
        raise mismatch(name, "a string to find", part, 1)
    first, stop = search_bounds(name, start, end)
    if name == "$indexOfBytes":
        return text.encode().find(part.encode(), first, stop)
    # Among code points, a match must begin before `end`, but it may run past it.
    found = text.find(part, first)
    return found if found < min(stop, len(text)) or not text else -1


def _replace(name: str, count: int, input: object, find: object, replacement: object) -> str | None:
    for position, value in enumerate((input, find, replacement)):
        if type(value) is not str and not is_null(value):
            raise mismatch(name, "strings", value, position)
    if any(map(is_null, (input, find, replacement))):
        return None
    return str(input).replace(str(find), str(replacement), count)


def _trim(strip: Callable[[str, str], str], input: str, chars: object = _SPACES) -> str | None:
    if type(chars) is not str and not is_null(chars):
        raise mismatch("$trim", "a string of characters", chars, 1)
    return strip(input, chars) if isinstance(chars, str) else None


@lru_cache(maxsize=256)
def _compiled(pattern: str, flags: int, options: str) -> PCRE2Code:
    regex = Regex(pattern, flags)
    regex = with_options(regex, options) if options else regex
    return compile_regex(regex, codes.BAD_REGEX_IN_EXPRESSION)


def _search(
    name: str,
    answer: Callable[[Iterator[Doc]], object],
    input: object,
    regex: object,
    options: object = None,
) -> object:
    for at, (value, kinds) in enumerate([(input, str), (regex, str | Regex), (options, str)]):
        if not isinstance(value, kinds) and not is_null(value):
            raise mismatch(name, "strings", value, at)
    if is_null(regex):
        return answer(iter(()))
    text, flags = (regex.pattern, regex.flags) if isinstance(regex, Regex) else (regex, 0)
    pattern = _compiled(text, flags, "" if is_null(options) else options)
    return answer(matches_in(input, pattern) if isinstance(input, str) else iter(()))


OPERATORS: Final[dict[str, Operator]] = {
    "$concat": positional(_concat),
    "$split": positional(_split),
    "$toLower": positional(partial(_recased, "$toLower", bytes.lower)),
    "$toUpper": positional(partial(_recased, "$toUpper", bytes.upper)),
    "$strcasecmp": positional(_compare_ignoring_case),
    "$substrCP": positional(_code_points, nulls=False),
    "$substrBytes": positional(_bytes, nulls=False),
    "$substr": positional(_bytes, nulls=False),
    "$strLenCP": positional(partial(_length, str), nulls=False),
    "$strLenBytes": positional(partial(_length, str.encode), nulls=False),
    "$indexOfCP": positional(partial(_index_of, "$indexOfCP")),
    "$indexOfBytes": positional(partial(_index_of, "$indexOfBytes")),
    "$replaceOne": named(partial(_replace, "$replaceOne", 1)),
    "$replaceAll": named(partial(_replace, "$replaceAll", -1)),
    "$trim": named(partial(_trim, str.strip)),
    "$ltrim": named(partial(_trim, str.lstrip)),
    "$rtrim": named(partial(_trim, str.rstrip)),
    "$regexMatch": named(partial(_search, "$regexMatch", any)),
    "$regexFind": named(partial(_search, "$regexFind", lambda found: next(found, None))),
    "$regexFindAll": named(partial(_search, "$regexFindAll", list)),
}
