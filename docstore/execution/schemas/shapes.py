"""What has been seen on each path, as a tree that can be merged."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Final, Self

from docstore.language.paths import Path
from docstore.language.values import Doc, unique
from mapreduce.native import key_bytes, plain

ANY_NAME: Final = "*"
EXAMPLES: Final = 3
MOST_NAMES: Final = 1000
MOST_NAMES_AT_THE_TOP: Final = 20_000  # A spreadsheet has up to 16,384 columns.
_FEW_NAMES: Final = 20
_NUMBERS: Final = {"int", "long", "double", "decimal"}
# A number, a date or a time; an ObjectId, a UUID or a hash; an email address.
_DATA: Final = re.compile(
    r"-?\d[-\d/:., TWQZ+]*|[\da-f]{16,}|[\da-f]{8}-[-\da-f]{27}|[^@\s]+@[^@\s]+", re.I | re.ASCII
)


def is_data(name: str) -> bool:
    return len(name) < 256 and _DATA.fullmatch(name) is not None


@dataclass
class Shape:
    count: int = 0
    """How many documents have the path."""
    types: Counter[str] = field(default_factory=Counter)
    elements: Counter[str] = field(default_factory=Counter)
    """The types of what its arrays hold."""
    extremes: list[Any] = field(default_factory=list)
    examples: list[Any] = field(default_factory=list)
    fields: dict[str, Self] = field(default_factory=dict)
    has_too_many_names: bool = False

    def merge(self, later: Self, most_names: int = MOST_NAMES_AT_THE_TOP) -> None:
        self.count += later.count
        self.types += later.types
        self.elements += later.elements
        ends = self.extremes + later.extremes
        self.extremes = [min(ends, key=key_bytes), max(ends, key=key_bytes)] if ends else []
        self.examples = list(unique(self.examples + later.examples).values())[:EXAMPLES]
        self.has_too_many_names |= (
            later.has_too_many_names or len(self.fields.keys() | later.fields) > most_names
        )
        for name, shape in later.fields.items():
            if self.fields.setdefault(name, shape) is not shape:
                self.fields[name].merge(shape, MOST_NAMES)
        if self.has_too_many_names:
            self.fields = {}

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, Self]]:
        yield path, self
        for name, shape in self.fields.items():
            yield from shape.walk((*path, name))

    def paths_to_fold(self) -> set[Path]:
        """The objects whose names, though each looks ordinary, are data when seen together."""
        return {
            path
            for path, shape in self.walk()
            if shape.has_too_many_names or (path and shape._is_a_table())
        }

    def _is_a_table(self) -> bool:
        """Whether it has many names, none in most of its documents, and all of one type."""
        fields = self.fields.values()
        types = {"int" if name in _NUMBERS else name for each in fields for name in each.types}
        is_rare = all(2 * each.count <= self.count for each in fields)
        return len(fields) > _FEW_NAMES and is_rare and len(types - {"null"}) == 1

    def rows(self) -> list[Doc]:
        return [shape._row(path) for path, shape in self.walk() if path]

    def _row(self, path: Path) -> Doc:
        least, greatest = plain(self.extremes) or (None, None)
        return {
            "path": ".".join(path),
            "count": self.count,
            "types": dict(self.types.most_common()),
            "elements": dict(self.elements.most_common()),
            "min": least,
            "max": greatest,
            "examples": plain(self.examples),
        }
