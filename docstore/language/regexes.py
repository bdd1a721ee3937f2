"""Regular expressions as BSON values: their options, and what they match.

They run as on a server, in PCRE2's interpreter. Its JIT compiler counts the match limit otherwise,
and runs out of stack on a long string. Only the lowest layer of the `pcre2` package can turn off
its Python spelling of escapes, and go on from a byte offset without counting characters again.
"""

import re
from collections.abc import Iterator
from operator import itemgetter
from typing import Final

import pcre2
from bson import Regex
from pcre2 import _cy

from docstore.language.values import Doc, Predicate
from mapreduce.errors import brief, codes, refusal

_OPTIONS: Final = {
    "i": (re.I, pcre2.I),
    "m": (re.M, pcre2.M),
    "s": (re.S, pcre2.S),
    "x": (re.X, pcre2.X),
    "u": (re.U, pcre2.U),
}
# These three are named as in pcre2.h.
_ALT_BSUX: Final = 0x00000002
_UCP: Final = 0x00020000
_NO_UTF_CHECK: Final = 0x40000000

_DEFAULT_LIMITS: Final = _cy.create_match_context()

_CASED: Final = r"\\[pP]\{\^?L[ult]\}"
_ESCAPE: Final = r"\\Q.*?(?:\\E|\Z)|\\[xogk]\{|\\c?."
_MEMBER: Final = re.compile(rf"({_CASED})|{_ESCAPE}", re.DOTALL)
_TOKEN: Final = rf"""(?P<cased> {_CASED} ) | {_ESCAPE} | \(\?\#[^)]*
    | (?P<set> \[ \^?+ \]?+ (?: {_ESCAPE} | \[:\^?\w+:\] | [^\]] )*+ \] )
    | (?P<brace> \{{ (?! [0-9]+ (?:,[0-9]*)? \}} ) (?= [0-9,\ \t]* \}} ) )"""
_INLINE_OPTIONS: Final = re.compile(r"\(\?([\^a-zA-Z]*)[-:)]")


def with_options(pattern: object, options: object) -> Regex[str]:
    """Join the operands of `$regex` and `$options`."""
    if type(options) is not str or not set(options) <= set(_OPTIONS):
        raise refusal(
            f"$options takes letters from {''.join(_OPTIONS)!r}, not {options!r}",
            codes.BAD_REGEX_OPTION,
        )
    if isinstance(pattern, Regex):
        if pattern.flags:
            raise refusal(
                "options are set in both $regex and $options; keep one of them",
                codes.REGEX_OPTIONS_TWICE,
            )
        return Regex(pattern.pattern, options)
    if type(pattern) is not str:
        raise refusal(f"$regex needs a string or a regex, not {pattern!r}")
    return Regex(pattern, options)


def compile_regex(regex: Regex[str], code_if_invalid: int = codes.BAD_REGEX) -> _cy.PCRE2Code:
    if regex.flags & re.LOCALE:
        raise refusal(
            f"the regex {regex.pattern!r} has the locale flag; remove it", codes.BAD_REGEX_OPTION
        )
    if "\0" in regex.pattern:
        raise refusal(rf"the regex {regex.pattern!r} holds a null character; write it as \x00")
    options = sum(theirs for ours, theirs in _OPTIONS.values() if regex.flags & ours)
    pattern = _as_a_server_reads(regex.pattern, regex.flags)
    try:
        return _cy.compile(pattern.encode(), options | pcre2.U, _ALT_BSUX | _UCP)
    except pcre2.PatternError as error:
        cause = f"the regex {brief(regex.pattern)} is invalid: {error}"
        raise refusal(f"{cause}; write it as PCRE2 reads it", code_if_invalid) from None


def _as_a_server_reads(pattern: str, flags: int) -> str:
    """Respell the two things that PCRE2 has read differently since MongoDB 8.0's version of it.

    From 10.43, `{,2}` and `{ 2 }` are repeats and no longer text. From 10.45, a search that ignores
    case takes any cased letter for one of the categories Lu, Ll and Lt.
    """
    inline = "".join(_INLINE_OPTIONS.findall(pattern))
    may_ignore_case = flags & re.I or "i" in inline
    comments = r"| \#[^\n]*" if flags & re.X or "x" in inline else ""

    def respelt(token: re.Match[str]) -> str:
        if may_ignore_case and token.lastgroup in ("cased", "set"):
            return _keeping_case(token["set"] or f"[{token[0]}]")
        return r"\{" if token["brace"] else token[0]

    return re.sub(_TOKEN + comments, respelt, pattern, flags=re.DOTALL | re.VERBOSE)


def _keeping_case(members: str) -> str:
    """Test a set's cased categories apart from its other members."""
    if not (cased := "".join(_MEMBER.findall(members))):
        return members
    others = _MEMBER.sub(lambda member: r"\P{Any}" if member[1] else member[0], members)
    if members.startswith("[^"):
        return f"(?:(?-i:(?![{cased}])){others})"
    return f"(?>(?-i:[{cased}])|{others})"


def regex_test(regex: Regex[str]) -> Predicate:
    """Match a string in which the pattern is found, or a stored copy of the regex itself."""
    code, search = compile_regex(regex), _cy.match

    def test(value: object) -> bool:
        if type(value) is not str:
            return type(value) is Regex and value == regex
        data = value.encode("utf-8", "replace")
        try:
            return search(code, data, len(data), 0, _DEFAULT_LIMITS, _NO_UTF_CHECK)[0] is not None
        except pcre2.LibraryError:  # A server's filter takes a search that gave up for no match.
            return False

    return test


class NamedGroups:
    """The groups of a pattern that have names, in order."""

    def __init__(self, pattern: str) -> None:
        self._code = compile_regex(Regex(pattern))
        named = sorted(_cy.pattern_name_dict(self._code).items(), key=itemgetter(1))
        if not named:
            raise refusal(rf"the pattern {brief(pattern)} names no group; write one as (?<n>\d+)")
        self.names, self._numbers = zip(*named, strict=True)

    def texts_in(self, line: str) -> list[str] | None:
        """Those of the first match. A group that took no part is empty. PCRE2 may give up."""
        data, group = line.encode(), _cy.match_substring_bynumber
        match = _cy.match(self._code, data, len(data), 0, _DEFAULT_LIMITS, _NO_UTF_CHECK)[0]
        if match is None:
            return None
        return [(group(match, data, number) or b"").decode() for number in self._numbers]


def matches_in(text: str, code: _cy.PCRE2Code) -> Iterator[Doc]:
    """Yield each match as `$regexFind` gives it, with its place in code points."""
    data = text.encode("utf-8", "replace")
    groups = range(_cy.pattern_capture_count(code) + 1)
    start = counted = index = 0
    while (match := _search(code, data, start)) is not None:
        first, end = _cy.match_substring_span_bynumber(match, data, 0)
        parts = [_cy.match_substring_bynumber(match, data, number) for number in groups]
        whole, *captures = [None if part is None else part.decode() for part in parts]
        index, counted = index + len(data[counted:first].decode()), first
        yield {"match": whole, "idx": index, "captures": captures}
        start = end if whole else end + len(text[index : index + 1].encode("utf-8", "replace"))
        if start >= len(data):
            return


def _search(code: _cy.PCRE2Code, data: bytes, start: int) -> object:
    try:
        return _cy.match(code, data, len(data), start, _DEFAULT_LIMITS, _NO_UTF_CHECK)[0]
    except pcre2.LibraryError as error:
        cause = f"a regex gave up on {brief(data.decode())}: {error}"
        raise refusal(
            f"{cause}; avoid a repeat within a repeat, such as (a+)+", codes.REGEX_LIMIT
        ) from None
