"""Translate a PCRE pattern into one that `re`, under `re.ASCII`, matches in the same way.

The two differ in many small ways, so nothing is passed through unread, and every option is spelt
out in the translation. What has no counterpart raises `re.error`.
"""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import Final

Span = tuple[int, int]
"""The first and the last of a run of code points."""

_QUOTE: Final = r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\E"
_ESCAPE: Final = r"\\(?:[xopP]\{[^}]*\}|x[0-9a-fA-F]{0,2}|0[0-7]{0,2}|[1-3][0-7]{2}|[cpP].|.)"
_POSIX: Final = r"\[:\^?\w+:\]"
_MEMBER: Final = re.compile(rf"{_QUOTE}|{_ESCAPE}|{_POSIX}|.", re.DOTALL)
_TOKEN: Final = re.compile(
    rf"""{_QUOTE} | \(\?\#[^)]*\)
    | \[ (?P<negated>\^?+) (?P<members>\]?+ (?:\\Q.*?\\E|\\c?.|{_POSIX}|[^\]])*+) \]
    | \(\? (?P<on>[imsx]*) (?:-(?P<off>[imsx]*))? (?P<scope>[:)])
    | \(\? (?:P?<|') (?P<name>\w+) [>']
    | (?: \(\?P= | \\k[<'{{] | \\g\{{ ) (?P<reference>\w+) [)>'}}]
    | \\g? (?P<number>[1-9][0-9]?) (?![0-9])
    | (?P<opening> \( (?: \?(?:[=!>]|<[=!]|\(\w+\)) | (?![?*]) ) )
    | (?P<same> [*+?|] | \{{[0-9]+(?:,[0-9]*)?\}} )
    | {_ESCAPE} | \(\?. | \(\* | .""",
    re.DOTALL | re.VERBOSE | re.ASCII,
)

_ANCHORS: Final = {
    "^": r"\A",
    "$": "$",
    ".": ".",
    r"\A": r"\A",
    r"\z": r"\Z",
    r"\Z": "$",
    r"\b": r"\b",
    r"\B": r"(?!\b)",  # Before Python 3.14, \B fails on an empty string.
    r"\R": r"(?>\r\n|[\n-\r\x85\u2028\u2029])",
}
_UNDER_OPTION: Final = {
    "^": ("m", r"(?:\A|(?<=\n)(?!\Z))"),  # A final newline starts no line.
    "$": ("m", "(?m:$)"),
    ".": ("s", "(?s:.)"),
}
_CONTROLS: Final = {"a": 7, "b": 8, "t": 9, "n": 10, "f": 12, "r": 13, "e": 27}
_BLANKS: Final = frozenset(" \t\n\v\f\r\x85\u200e\u200f\u2028\u2029")

# Each set is written as pairs of characters: the first and the last of each span.
_SETS: Final = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
_SHORTHANDS: Final = {
    "d": _SETS["digit"],
    "s": _SETS["space"],
    "w": _SETS["word"],
    "h": "\t\t  \xa0\xa0\u1680\u1680\u180e\u180e\u2000\u200a\u202f\u202f\u205f\u205f\u3000\u3000",
    "v": "\n\r\x85\x85\u2028\u2029",
}


def translate(pattern: str, options: set[str]) -> str:
    pieces = []
    scopes = [options]  # The options in force in each open group.
    at = 0
    while token := _TOKEN.match(pattern, at):
        text, at, options = token[0], token.end(), scopes[-1]
        if "x" in options and text == "#":
            at = pattern.find("\n", at) + 1 or len(pattern)
        elif ("x" in options and text in _BLANKS) or text.startswith(("(?#", r"\E")):
            continue
        elif token["scope"]:
            if token["on"].count("x") > 1:
                raise re.error("(?xx) has no counterpart")
            changed = (options | set(token["on"])) - set(token["off"] or "")
            scopes[-1:] = [changed] if token["scope"] == ")" else [options, changed]
            pieces.append("" if token["scope"] == ")" else "(?:")
        elif token["opening"] or token["name"]:
            scopes.append(options)
            pieces.append(token["opening"] or f"(?P<{token['name']}>")
        elif text == ")" and len(scopes) > 1:
            scopes.pop()
            pieces.append(text)
        else:
            pieces.append(_atom(token, options))
    return "".join(pieces)


def _atom(token: re.Match[str], options: set[str]) -> str:
    text, caseless = token[0], "i" in options
    if token["same"]:
        return text
    if text in _UNDER_OPTION and _UNDER_OPTION[text][0] in options:
        return _UNDER_OPTION[text][1]
    if text in _ANCHORS:
        return _ANCHORS[text]
    if group := token["reference"] or token["number"]:
        reference = f"\\{group}" if group.isdigit() else f"(?P={group})"
        if group.isdigit() and (len(group) > 2 or group[0] == "0"):
            raise re.error(f"{text} names no group from 1 to 99")
        return f"(?ui:{reference})" if caseless else f"(?:{reference})"
    if token["quoted"] is not None:
        return "".join(_class([ord(each)], caseless) for each in token["quoted"])
    if token["members"] is not None:
        if re.fullmatch(r"([:.=]).*\1", text[1:-1]) or re.search(r"\[([.=]).*\1\]", text):
            raise re.error(f"{text} is no class; a POSIX class is written as [[:alpha:]]")
        return _class(_members(token["members"], caseless), caseless, token["negated"])
    if text[0] in "()[" or text == "\\":
        raise re.error(f"{text} is unbalanced" if len(text) == 1 else f"{text} has no counterpart")
    return _class([_member(text, caseless)], caseless)


def _members(text: str, caseless: bool) -> Iterator[int | Span | list[Span]]:
    """Yield what a bracketed class lists: characters, ranges and named sets."""
    members: list[int | list[Span] | None] = []  # None is a hyphen that may make a range.
    for token in _MEMBER.finditer(text):
        if token["quoted"] is not None or token[0] == r"\E":
            members += map(ord, token["quoted"] or "")
        else:
            members.append(None if token[0] == "-" else _member(token[0], caseless))
    while members:
        first, *ahead = (ord("-") if each is None else each for each in members[:3])
        if len(ahead) < 2 or members[1] is not None:
            yield first
            del members[0]
        elif isinstance(first, int) and isinstance(ahead[1], int):
            yield first, ahead[1]
            del members[:3]
        else:
            raise re.error("a range must run between two characters")


def _member(text: str, caseless: bool) -> int | list[Span]:
    """Read a character, an escape or a POSIX name as a code point or as a set."""
    if len(text) == 1:
        return ord(text)
    kind, rest = text[1], text[2:].strip("{}")
    if kind == ":" and (name := rest[:-2].lstrip("^")) in _SETS:
        name = "alpha" if caseless and name in ("lower", "upper") else name
        return _set(_pairs(_SETS[name]), negated="^" in rest)
    if kind.lower() in _SHORTHANDS:
        return _set(_pairs(_SHORTHANDS[kind.lower()]), negated=kind.isupper())
    if kind in "pP" and (spans := _category(rest.removeprefix("^"))):
        return _set(spans, negated=kind.isupper() != rest.startswith("^"))
    if kind in _CONTROLS:
        return _CONTROLS[kind]
    if kind == "c" and rest and " " <= rest <= "~":
        return ord(rest.upper()) ^ 64
    if re.fullmatch(r"\\x([0-9a-fA-F]*|\{[0-9a-fA-F]+\})", text):
        return int(rest or "0", 16)
    if octal := re.fullmatch(r"\\(?:o\{([0-7]+)\}|(0[0-7]*|[0-7]{3}))", text):
        return int(octal[1] or octal[2], 8)
    if len(text) == 2 and not (kind.isascii() and kind.isalnum()):
        return ord(kind)
    raise re.error(f"{text} has no counterpart")


def _class(members: Iterable[int | Span | list[Span]], caseless: bool, negated: str = "") -> str:
    spans: list[Span] = []
    for member in members:
        if isinstance(member, list):  # Named sets ignore case folding.
            spans += member
            continue
        low, high = (member, member) if isinstance(member, int) else member
        spans.append((low, high))
        if caseless:
            cases = _cases()
            cased = range(low, high + 1) if high - low < len(cases) else cases
            spans += ((c, c) for each in cased if low <= each <= high for c in cases.get(each, ()))
    body = "".join(
        rf"\U{low:08x}" if low == high else rf"\U{low:08x}-\U{high:08x}" for low, high in spans
    )
    if any(high > sys.maxunicode for _, high in spans):
        raise re.error("a code point is beyond Unicode")
    return f"[{negated}{body}]"


def _pairs(text: str) -> list[Span]:
    return [(ord(low), ord(high)) for low, high in zip(text[::2], text[1::2], strict=True)]


def _set(spans: list[Span], negated: bool) -> list[Span]:
    if not negated:
        return spans
    starts = [0, *(high + 1 for _, high in spans)]
    ends = [*(low - 1 for low, _ in spans), sys.maxunicode]
    return [(low, high) for low, high in zip(starts, ends, strict=True) if low <= high]


@cache
def _cases() -> dict[int, list[int]]:
    """Group the letters that differ only in case. `re.IGNORECASE` would add the dotless i to i."""
    groups = defaultdict(list)
    for code in (*range(0x2E00), *range(0xA640, 0xAC00), *range(0xFB00, 0x1F000)):
        groups[chr(code).casefold()].append(code)
    return {code: group for group in groups.values() if len(group) > 1 for code in group}


def _category(name: str) -> list[Span]:
    """Give the spans of a Unicode general category, such as L or Lu; none for any other name."""
    return [span for each, span in _categories() if name in (each, each[0])]


@cache
def _categories() -> list[tuple[str, Span]]:
    runs, start = [], 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        end = start + len(list(run))
        runs.append((category, (start, end - 1)))
        start = end
    return runs
