"""Which part a key goes to, and where it comes in that part, as Hadoop decides them."""

import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from mapreduce.errors import refusal

_OPTION = re.compile(
    r"-(?P<all>nr|n|r)"
    r"|-k(?P<field>[1-9]\d*)(?:\.(?P<byte>[1-9]\d*))?[nr]*"
    r"(?:,(?P<last_field>\d+)(?:\.(?P<last_byte>\d+))?[nr]*)?"
)
_NUMBER = re.compile(rb"(-?)0*(\d*)(?:\.(\d*)|(.))?")
_INVERTED = bytes(reversed(range(256)))


@dataclass(frozen=True)
class Span:
    """One `-k` option. It counts from 1, and 0 stands for the end."""

    field: int = 1
    byte: int = 1
    last_field: int = 0
    last_byte: int = 0
    letters: str = ""

    def within(self, key: bytes, separator: bytes) -> bytes | None:
        """As in `sort`, a byte's number may lead past its field. None if the key ends too soon."""
        fields = key.split(separator)

        def start_of(field: int) -> int:
            return sum(map(len, fields[: field - 1])) + len(separator) * (field - 1)

        start, end = start_of(self.field) + self.byte - 1, len(key)
        if 0 < self.last_field <= len(fields):
            end = start_of(self.last_field) + (self.last_byte or len(fields[self.last_field - 1]))
        return key[start:end] if start < len(key) else None


@dataclass(frozen=True)
class KeyFields:
    """The options of KeyFieldBasedComparator or KeyFieldBasedPartitioner."""

    spans: tuple[Span, ...] = ()
    separator: bytes = b"\t"

    @classmethod
    def parse(cls, options: str, separator: bytes) -> Self:
        spans, letters = [], ""
        for option in re.sub(r"-k\s+", "-k", options).split():
            if not (match := _OPTION.fullmatch(option)):
                raise refusal(
                    f"cannot read the key option {option!r}; "
                    "give -n, -r, -nr, or fields counted from 1, as in -k2,2nr or -k1.3,1.5"
                )
            if match["all"]:
                letters += match["all"]
            else:
                numbers = {name: int(text) for name, text in match.groupdict().items() if text}
                spans.append(Span(**numbers, letters=re.sub("[^nr]", "", option)))
        if letters:
            spans = [replace(span, letters=span.letters or letters) for span in spans or [Span()]]
        return cls(tuple(spans), separator)

    def sortable(self, key: bytes) -> bytes:
        """Bytes that sort as the comparator would sort the key."""
        if not self.spans:
            return key
        return b"".join(_sortable(x.within(key, self.separator), x.letters) for x in self.spans)

    def hash(self, key: bytes) -> int:
        """The partitioner's hash: of the chosen bytes, or else of the key as a Java string."""
        text = key.decode(errors="replace")
        if not self.spans:
            return _java_hash(unit for (unit,) in struct.iter_unpack(">H", text.encode("utf-16be")))
        chosen = b"".join(span.within(text.encode(), self.separator) or b"" for span in self.spans)
        return _java_hash(memoryview(chosen).cast("b"))


def _sortable(text: bytes | None, letters: str) -> bytes:
    """No result is the start of another, so results can be joined, and inverted to reverse them."""
    if text is None:
        encoded = b"\0"
    elif "n" in letters:
        encoded = b"\1" + _sortable_number(text)
    else:
        encoded = b"\1" + text.replace(b"\0", b"\0\1") + b"\0\0"
    return encoded.translate(_INVERTED) if "r" in letters else encoded


def _sortable_number(text: bytes) -> bytes:
    """Hadoop reads a minus, digits and a point. With no point, the next byte breaks a tie."""
    match = _NUMBER.match(text)
    assert match is not None
    minus, whole, fraction, following = match.groups(b"")
    digits = whole + fraction.rstrip(b"0")
    size = len(whole).to_bytes(4) + digits + b"\0" + (following or b"\0")
    return b"\0" + size.translate(_INVERTED) if minus and digits else b"\1" + size


@lru_cache(maxsize=4096)
def text_hash(key: bytes) -> int:
    """The hash of Hadoop's Text, which its default partitioner uses."""
    return _java_hash(memoryview(key).cast("b"), 1)


def _java_hash(numbers: Iterable[int], total: int = 0) -> int:
    """Hadoop drops the sign bit, and that bit never reaches the 31 below it."""
    for number in numbers:
        total = (31 * total + number) & 0x7FFFFFFF
    return total
