"""What the front ends of all languages share while they build one program."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Final

from mapreduce.native.machine import Program
from mapreduce.native.machine.tree import DOCUMENT, Node, assign, constant, node, variable

_DEEPEST: Final = 60
_MOST_PARTS: Final = 5000


class Uncompilable(Exception):
    """Says what a function does that only the interpreter can."""

    line: int | None = None
    place: str | None = None
    """In a pipeline, the stage."""


@dataclass
class Builder:
    is_map: bool
    scope: Mapping[str, object] = field(default_factory=dict)
    scoped: Sequence[dict[str, object]] = ()
    """The globals in which the entries of `scope` stand."""
    may_read_outside: bool = True
    """False if an interpreted function runs first, and so may set a global."""
    fields: list[str] | None = field(default_factory=list)
    """The top-level fields that a map reads, or None for all."""
    _slots: Iterator[int] = field(default_factory=lambda: count(2))
    _remembered: dict[Node, Node] = field(default_factory=dict)
    _outsiders: list[tuple[str, object, int]] = field(default_factory=list)
    _line: int = 0
    _depth: int = 0
    _parts: int = 0

    def variable(self) -> Node:
        return variable(next(self._slots))

    def once(self, value: Node, use: Callable[[Node], Node]) -> Node:
        """Evaluate `value` once, and then what `use` makes of a node that gives it again."""
        if value.operation == "constant":
            return use(value)
        held = self.variable()
        return node("block", assign(held, value), use(held))

    def is_input(self, value: Node) -> bool:
        """Whether a node gives the map's document or a part of it, which nothing can change."""
        return self.is_map and (value is DOCUMENT or value.operation == "remembered")

    def remembered(self, read: Node) -> Node:
        """A read of a part of the input, which is made at most once for each document."""
        if read not in self._remembered:
            self._remembered[read] = node("remembered", read, value=next(self._slots))
        return self._remembered[read]

    def searched(self, owner: Node) -> Node:
        """What a field is read from. A loop that reads one document each turn decodes it once."""
        return node("searched", owner, self.variable(), self.variable()) if self.is_map else owner

    def note_field(self, name: str | None) -> None:
        """None stands for a use of the whole document."""
        self.fields = None if self.fields is None or name is None else [*self.fields, name]

    def rely_on(self, name: str) -> None:
        if not self.may_read_outside:
            raise Uncompilable(f"reads {name}, which an interpreted function of the job may change")

    def outside(self, name: str, value: object) -> Node:
        """A constant for a value that the function finds outside itself."""
        self.rely_on(name)
        self._outsiders.append((name, value, self._line))
        if isinstance(value, dict | list | set):
            return constant(value)
        return checked_constant(name, value)

    def program(self, tree: Node) -> Program:
        """Copy the constants as they stand now. To save time, tables are checked only here."""
        try:
            return Program(tree)
        except NotImplementedError:
            for name, value, line in self._outsiders:
                with self.within(line):
                    checked_constant(name, value)
            raise Uncompilable("reads tables that are too large") from None

    @contextmanager
    def within(self, line: int) -> Iterator[None]:
        """Translate one part of the source. A refusal from within it names the line."""
        self._line, self._depth, self._parts = line, self._depth + 1, self._parts + 1
        try:
            if self._depth > _DEEPEST or self._parts > _MOST_PARTS:
                raise Uncompilable("is too large, or nests too deeply")
            yield
        except Uncompilable as refusal:
            refusal.line = refusal.line or line
            raise
        finally:
            self._depth -= 1


def checked_constant(name: str, value: object) -> Node:
    try:
        Program(constant(value))
    except NotImplementedError:
        kind = type(value).__name__
        raise Uncompilable(f"uses {name}, a {kind} that is more than plain data") from None
    return constant(value)
