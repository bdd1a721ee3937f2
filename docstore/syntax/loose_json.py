"""Read a query as people type it: Extended JSON, or the mongo shell's looser form."""

import base64
import json
import re
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn, TypeVar

from bson import Binary, Code, DBRef, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.binary import MD5_SUBTYPE, UuidRepresentation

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


def _timestamp(time: Any, *increment: int) -> Timestamp:
    return Timestamp(time, *increment) if increment else Timestamp(time["t"], time["i"])


def _legacy_uuid(representation: int) -> Callable[[str], Binary]:
    return lambda text: Binary.from_uuid(uuid.UUID(text), representation)


# The rest are what mongosh, the old shell and Robo 3T print.
_CALLS: dict[str, Callable[..., object]] = CONSTRUCTORS | {
    "Int32": int,
    "Long": Int64,
    "Double": float,
    "Decimal128": CONSTRUCTORS["NumberDecimal"],
    "Timestamp": _timestamp,
    "Binary.createFromBase64": lambda text, subtype=0: Binary(base64.b64decode(text), subtype),
    "Binary": Binary,
    "Buffer.from": lambda text, form: {"hex": bytes.fromhex}[form](text),
    "HexData": lambda subtype, text: Binary(bytes.fromhex(text), subtype),
    "MD5": lambda text: Binary(bytes.fromhex(text), MD5_SUBTYPE),
    "LUUID": _legacy_uuid(UuidRepresentation.PYTHON_LEGACY),
    "PYUUID": _legacy_uuid(UuidRepresentation.PYTHON_LEGACY),
    "JUUID": _legacy_uuid(UuidRepresentation.JAVA_LEGACY),
    "NUUID": _legacy_uuid(UuidRepresentation.CSHARP_LEGACY),
    "CSUUID": _legacy_uuid(UuidRepresentation.CSHARP_LEGACY),
    "DBRef": DBRef,
    "Code": Code,
    "BSONRegExp": Regex,
}


_SPACE = re.compile(r"(?:\s+|//[^\r\n]*|/\*.*?\*/)*+", re.DOTALL)
_STRING = re.compile(
    r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|`(?:[^`\\]++|\\.)*+`""", re.DOTALL
)
_NUMBER = re.compile(r"[-+]?(?:Infinity|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")
_REGEX = re.compile(r"/((?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++)/([imsxu]*)")
_WORD = re.compile(r"(?:new\s+)?([^\W\d][\w.]*)")
_NAME = re.compile(r"[\w$.]+")
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)|"', re.DOTALL)
_WORDS = CONSTANTS | {"True": True, "False": False, "None": None, "NaN": float("nan")}
_WORDS |= {"undefined": None, "MinKey": MinKey(), "MaxKey": MaxKey()}


def loads(text: str, what: str = "the query") -> Any:
    return Reader(text, what).whole()


class Reader:
    """A subclass may change what the text means, and how a fault is told."""

    name_mend = " (in double quotes, a Unix shell swallows names such as $gt)"
    syntax_mend = ""

    def __init__(self, text: str, what: str) -> None:
        self.text, self.what, self.at = text, what, 0

    def whole(self) -> Any:
        value = self._value(0)
        if self._next_character():
            self._fail("nothing more")
        return value

    def refuse(self, cause: str) -> NoReturn:
        raise refusal(f"cannot read {self.what} at character {self.at + 1}: {cause}") from None

    def document(self, fields: dict[str, object]) -> object:
        is_operator = "$regex" in fields  # In a query, it is not Extended JSON's tag.
        return fields if is_operator else self._checked(revive, fields)

    def number(self, digits: str) -> float:
        is_whole = digits.lstrip("+-").isdigit() and len(digits) < 21
        return int(digits) if is_whole and -(2**63) <= int(digits) < 2**63 else float(digits)

    def called(self, name: str, arguments: list[object]) -> object:
        return self._checked(_CALLS[name], *arguments)

    def unknown_escape(self, escape: str) -> str:
        """It keeps its backslash, as a pattern such as '\\d' needs."""
        return escape

    def _next_character(self) -> str:
        character = self.text[self.at : self.at + 1]
        if character == "/" or character.isspace():
            self._match(_SPACE)
            return self.text[self.at : self.at + 1]
        return character

    def _fail(self, expected: str) -> NoReturn:
        found = self.text[self.at : self.at + 20]
        found = repr(found) if found else "its end"
        self.refuse(f"expected {expected}, not {found}{self.syntax_mend}")

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def _take(self, mark: str) -> bool:
        is_next = self._next_character() == mark
        self.at += is_next
        return is_next

    def _value(self, depth: int) -> object:
        if depth > MAX_LEVELS:
            self.refuse(f"it nests past {MAX_LEVELS} levels")
        if (opening := self._next_character()) in ("{", "["):
            self.at += 1
            if opening == "[":
                return self._items("]", self._value, depth + 1)
            return self.document(dict(self._items("}", self._field, depth + 1)))
        if (text := self._string()) is not None:
            return text
        if match := self._match(_NUMBER):
            return self.number(match[0])
        if match := self._match(_REGEX):
            return Regex(match[1], match[2])
        if not (match := self._match(_WORD)):
            self._fail("a string that is closed" if opening in ('"', "'") else "a value")
        return self._word(match[1], depth + 1)

    def _items(self, closer: str, item: Callable[[int], T], depth: int) -> list[T]:
        items = []
        while not self._take(closer):
            items.append(item(depth))
            if not self._take(",") and self._next_character() != closer:
                self._fail(f"',' or {closer!r}")
        return items

    def _field(self, depth: int) -> tuple[str, object]:
        name = match[0] if (match := self._match(_NAME)) else self._string()
        if name is None:
            self._fail(f"a field's name{self.name_mend}")
        if not self._take(":"):
            self._fail("':'")
        return name, self._value(depth)

    def _string(self) -> str | None:
        """mongosh writes a text of several lines as a sum of strings."""
        parts = []
        while match := self._match(_STRING):
            text = match[0][1:-1]
            if "\\" in text:
                text = json.loads(f'"{_ESCAPE.sub(self._as_json, text)}"', strict=False)
            parts.append(text)
            if not self._take("+"):
                return "".join(parts)
            self._next_character()
        return self._fail("a string") if parts else None

    def _as_json(self, match: re.Match[str]) -> str:
        escape = match[0]
        if len(escape) == 6 or escape[1:] in tuple('"\\/bfnrt'):
            return escape
        is_quote = escape[-1] in "\"'`"
        return json.dumps(escape[-1] if is_quote else self.unknown_escape(escape))[1:-1]

    def _word(self, word: str, depth: int) -> object:
        if not self._take("("):
            if word not in _WORDS:
                self.refuse(f'{word} is no value; for text, write "{word}"')
            return _WORDS[word]
        if word not in _CALLS:
            self.refuse(f"there is no {word}(); {suggestion(word, CONSTRUCTORS)}")
        return self.called(word, self._items(")", self._value, depth))

    def _checked(self, build: Callable[..., object], *arguments: object) -> object:
        try:
            return build(*arguments)
        except MALFORMED as error:
            self.refuse(str(error) or "that is no value of its type")
