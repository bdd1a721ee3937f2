"""What the commonest steps do, as plain data from which they can be compiled for the machine."""

from typing import NamedTuple

from docstore.language.clauses import Clause


class Filtering(NamedTuple):
    clause: Clause


class Reshaping(NamedTuple):
    """Keeps, drops and sets top-level fields."""

    kept: tuple[str, ...] | None
    """None for all."""
    dropped: tuple[str, ...]
    computed: dict[str, object]
    """The tree of each field's expression."""


class Unwinding(NamedTuple):
    """Of a top-level field."""

    name: str
    keeps_empty: bool


class Grouping(NamedTuple):
    key: object
    accumulators: list[tuple[str, str, object]]
    """Each output's name, its accumulator, and the tree of that accumulator's operand."""


Outline = Filtering | Reshaping | Unwinding | Grouping
