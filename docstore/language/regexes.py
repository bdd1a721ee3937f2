"""Regular expressions as BSON values: their options, and what they match."""

import re
from typing import Any, Final

from bson import Regex

from docstore.language.pcre import translate
from docstore.language.values import Predicate
from mapreduce.errors import refusal

_OPTIONS: Final = {"i": re.I, "m": re.M, "s": re.S, "x": re.X, "u": re.U}


def with_options(pattern: Any, options: Any) -> Regex[str]:
    """Join the operands of `$regex` and `$options`."""
    if type(options) is not str or not set(options) <= set(_OPTIONS):
        raise refusal(f"$options takes letters from {''.join(_OPTIONS)!r}, not {options!r}", 51108)
    if isinstance(pattern, Regex):
        if pattern.flags:
            raise refusal("options are set in both $regex and $options; keep one of them", 51075)
        return Regex(pattern.pattern, options)
    if type(pattern) is not str:
        raise refusal(f"$regex needs a string or a regex, not {pattern!r}")
    return Regex(pattern, options)


def compile_regex(regex: Regex[str]) -> re.Pattern[str]:
    """Give a pattern that matches what MongoDB's PCRE would, or refuse."""
    if regex.flags & re.LOCALE:
        raise refusal(f"the regex {regex.pattern!r} has the locale flag; remove it", 51108)
    if "\0" in regex.pattern:
        raise refusal(rf"the regex {regex.pattern!r} holds a null character; write it as \x00")
    options = {letter for letter, flag in _OPTIONS.items() if regex.flags & flag}
    try:
        return re.compile(translate(regex.pattern, options), re.ASCII)
    except (re.error, OverflowError, RecursionError) as error:
        # A position would be one in the translation, which the user never sees.
        reason = error.msg if isinstance(error, re.error) else "it is too large"
        raise refusal(
            f"the regex {regex.pattern!r} is invalid or unsupported: {reason}; rewrite that part",
            51091,
        ) from None


def regex_test(regex: Regex[str]) -> Predicate:
    """Match a string in which the pattern is found, or a stored copy of the regex itself."""
    search = compile_regex(regex).search

    def test(value: Any) -> bool:
        if type(value) is str:
            return search(value) is not None
        return type(value) is Regex and value == regex

    return test
