"""How a line becomes a key and a value, and how those become a line again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

Pair = tuple[bytes, bytes]


@dataclass(frozen=True)
class LineFormat:
    separator: bytes = b"\t"
    key_fields: int = 1

    def pairs(self, lines: Iterable[bytes]) -> Iterator[Pair]:
        """A line with too few separators is all key."""
        separator, count = self.separator, self.key_fields
        for line in lines:
            fields = line.split(separator, count)
            value = fields.pop() if len(fields) > count else b""
            yield separator.join(fields), value


def lines_of(pairs: Iterable[Pair], separator: bytes) -> Iterator[bytes]:
    """As in Hadoop, the separator follows a key even if the value is empty."""
    return (key + separator + value + b"\n" for key, value in pairs)
