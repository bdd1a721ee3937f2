"""Two spellings that PCRE2 has given a new meaning since the version in MongoDB 8.0.

From 10.43, `{,2}` and `{ 2 }` are repeats and no longer text. From 10.45, a search that ignores
case takes any cased letter for one of the categories Lu, Ll and Lt.
"""

import re
from typing import Final

_CASED: Final = r"\\[pP]\{\^?L[ult]\}"
_ESCAPE: Final = r"\\Q.*?(?:\\E|\Z)|\\[xogk]\{|\\c?."
_MEMBER: Final = re.compile(rf"({_CASED})|{_ESCAPE}", re.DOTALL)
_TOKEN: Final = rf"""(?P<cased> {_CASED} ) | {_ESCAPE} | \(\?\#[^)]*
    | (?P<set> \[ \^?+ \]?+ (?: {_ESCAPE} | \[:\^?\w+:\] | [^\]] )*+ \] )
    | (?P<brace> \{{ (?! [0-9]+ (?:,[0-9]*)? \}} ) (?= [0-9,\ \t]* \}} ) )"""
_INLINE_OPTIONS: Final = re.compile(r"\(\?([\^a-zA-Z]*)[-:)]")


def as_a_server_reads(pattern: str, flags: int) -> str:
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
