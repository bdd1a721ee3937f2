"""Expressions that search a string with a regex."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, Final

from bson import Regex

from docstore.language.expressions.scope import Operator
from docstore.language.expressions.signatures import mismatch, named
from docstore.language.regexes import compile_regex, matches_in, with_options
from docstore.language.values import Doc, is_null


@lru_cache(maxsize=256)
def _compiled(pattern: str, flags: int, options: str) -> Any:
    regex = Regex(pattern, flags)
    return compile_regex(with_options(regex, options) if options else regex, 51111)


def _search(
    name: str, answer: Callable[[Iterator[Doc]], Any], input: Any, regex: Any, options: Any = None
) -> Any:
    for at, (value, kinds) in enumerate([(input, str), (regex, str | Regex), (options, str)]):
        if not isinstance(value, kinds) and not is_null(value):
            raise mismatch(name, "strings", value, at)
    if is_null(regex):
        return answer(iter(()))
    text, flags = (regex.pattern, regex.flags) if isinstance(regex, Regex) else (regex, 0)
    pattern = _compiled(text, flags, "" if is_null(options) else options)
    return answer(iter(()) if is_null(input) else matches_in(input, pattern))


OPERATORS: Final[dict[str, Operator]] = {
    "$regexMatch": named(partial(_search, "$regexMatch", any)),
    "$regexFind": named(partial(_search, "$regexFind", lambda found: next(found, None))),
    "$regexFindAll": named(partial(_search, "$regexFindAll", list)),
}
