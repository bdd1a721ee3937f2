"""Read a query as people type it: Extended JSON, or the mongo shell's looser form."""

import base64
import json
import re
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn, TypeVar

from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp

from docstore.syntax.extended_json import MALFORMED, revive
from mapreduce.data.encoding import MAX_LEVELS
from mapreduce.errors import refusal, suggestion
from mapreduce.native.scalars import as_bson_scalar

T = TypeVar("T")


def iso_date(moment: str | float | None = None) -> datetime:
    """A naive UTC datetime from ISO 8601 text or from milliseconds; with neither, now."""
    if isinstance(moment, int | float):
        return datetime(1970, 1, 1) + timedelta(milliseconds=moment)
    parsed = datetime.now(UTC) if moment is None else datetime.fromisoformat(moment)
    utc: datetime = as_bson_scalar(parsed)
    return utc


CONSTANTS: dict[str, object] = {"true": True, "false": False, "null": None}

CONSTRUCTORS: dict[str, Callable[..., object]] = {
    "ObjectId": ObjectId,
    "ISODate": iso_date,
    "Date": iso_date,
    "NumberInt": int,
    "NumberLong": Int64,
    "NumberDecimal": lambda number: Decimal128(str(number)),
    "Timestamp": Timestamp,
    "BinData": lambda subtype, text: Binary(base64.b64decode(text), subtype),
    "UUID": lambda text: Binary.from_uuid(uuid.UUID(text)),
    "MinKey": MinKey,
    "MaxKey": MaxKey,
}


_SPACE = re.compile(r"(?:\s+|//[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(?:Infinity|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")
_REGEX = re.compile(r"/((?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++)/([imsxu]*)")
_WORD = re.compile(r"(?:new\s+)?([^\W\d]\w*)")
_NAME = re.compile(r"[\w$.]+")
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|.)|"', re.DOTALL)
_WORDS = CONSTANTS | {"True": True, "False": False, "None": None, "NaN": float("nan")}


def loads(text: str, what: str = "the query") -> Any:
    reader = _Reader(text, what)
    value = reader.value(0)
    if reader.next_character():
        reader.fail("nothing more")
    return value


class _Reader:
    def __init__(self, text: str, what: str) -> None:
        self._text, self._what, self._at = text, what, 0

    def next_character(self) -> str:
        self._match(_SPACE)
        return self._text[self._at : self._at + 1]

    def fail(self, expected: str) -> NoReturn:
        found = self._text[self._at : self._at + 20]
        self._refuse(f"expected {expected}, not {repr(found) if found else 'its end'}")

    def _refuse(self, cause: str) -> NoReturn:
        raise refusal(f"cannot read {self._what} at character {self._at + 1}: {cause}") from None

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _take(self, mark: str) -> bool:
        is_next = self.next_character() == mark
        self._at += is_next
        return is_next

    def value(self, depth: int) -> object:
        if depth > MAX_LEVELS:
            self._refuse(f"it nests past {MAX_LEVELS} levels")
        if self._take("{"):
            fields = dict(self._items("}", lambda: self._field(depth + 1)))
            is_operator = "$regex" in fields  # In a query, it is not Extended JSON's tag.
            return fields if is_operator else self._checked(revive, fields)
        if self._take("["):
            return list(self._items("]", lambda: self.value(depth + 1)))
        if match := self._match(_STRING):
            return _unquoted(match[0])
        if match := self._match(_NUMBER):
            is_whole = match[0].lstrip("+-").isdigit() and len(match[0]) < 21
            return int(match[0]) if is_whole else float(match[0])
        if match := self._match(_REGEX):
            return Regex(match[1], match[2])
        if not (match := self._match(_WORD)):
            self.fail("a value")
        return self._word(match[1], depth + 1)

    def _items(self, closer: str, item: Callable[[], T]) -> Iterator[T]:
        while not self._take(closer):
            yield item()
            if not self._take(",") and self.next_character() != closer:
                self.fail(f"',' or {closer!r}")

    def _field(self, depth: int) -> tuple[str, object]:
        if match := self._match(_STRING):
            name = _unquoted(match[0])
        elif match := self._match(_NAME):
            name = match[0]
        else:
            self.fail("a field's name (in double quotes, a Unix shell swallows names such as $gt)")
        if not self._take(":"):
            self.fail("':'")
        return name, self.value(depth)

    def _word(self, word: str, depth: int) -> object:
        if not self._take("("):
            if word not in _WORDS:
                self._refuse(f'{word} is no value; for text, write "{word}"')
            return _WORDS[word]
        if word not in CONSTRUCTORS:
            self._refuse(f"there is no {word}(); {suggestion(word, CONSTRUCTORS)}")
        return self._checked(CONSTRUCTORS[word], *self._items(")", lambda: self.value(depth)))

    def _checked(self, build: Callable[..., object], *arguments: object) -> object:
        try:
            return build(*arguments)
        except MALFORMED as error:
            self._refuse(str(error) or "that is no value of its type")


def _unquoted(literal: str) -> str:
    def as_json(match: re.Match[str]) -> str:
        if len(match[0]) == 6 or match[0][1:] in tuple('"\\/bfnrt'):
            return match[0]
        # An unknown escape keeps its backslash, as a pattern such as '\d' needs.
        return json.dumps("'" if match[0] == "\\'" else match[0])[1:-1]

    text: str = json.loads(f'"{_ESCAPE.sub(as_json, literal[1:-1])}"', strict=False)
    return text
