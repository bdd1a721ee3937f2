"""What a job asks of a function, whatever language it is written in."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from mapreduce.functions.compiled.building import Builder
from mapreduce.native import Collector, Document
from mapreduce.native.fields import Fields
from mapreduce.native.machine.tree import Node

Pair = tuple[Any, Any]
"""A key, with its value or its values. Only the user's functions know their types."""

FAILURES = (Exception, SystemExit)
"""What a function may raise and be blamed for. Ctrl-C is not its fault."""


class Failure(NamedTuple):
    position: int
    """Of the document, within its batch."""
    error: BaseException
    may_be_skipped: bool


class Function(Protocol):
    def translated(self, builder: Builder, arguments: Sequence[Node]) -> Node:
        """A call of the function, for the machine. Raises `Uncompilable` if there can be none."""


class Mapper(Function, Protocol):
    @property
    def fields(self) -> Fields:
        """The fields that it reads, or None for all."""

    def map(self, documents: list[Document], pairs: Collector) -> Iterator[Failure]:
        """Emit into `pairs`. For a document that fails, emit nothing, yield why, and go on."""


class Reducer(Function, Protocol):
    """A reduce, a combine or a finalize."""

    def apply(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """Yield each key with the function's result, or raise a `JobError` that names the key."""
