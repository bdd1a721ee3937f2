"""Make a stage's error name the stage, and the document that it was working on."""

from collections.abc import Callable, Iterable, Iterator
from types import TracebackType
from typing import Self

from pymongo.errors import OperationFailure

from docstore.language.values import Doc
from mapreduce.errors import Origin, brief

Whence = Callable[[], Origin | None]
"""Gives the source's document that is on its way through the stages, if there is one."""


def blame(error: OperationFailure, stage: str, origin: Origin | None = None) -> None:
    """Change the message in place, so that the error keeps its type and its code."""
    if origin is None:
        where = ""
    elif origin.place or "_id" in origin.document:
        where = f" on {origin}"
    else:
        where = f" on the document {brief(origin.document)}"
    error.args = (f"{stage} failed{where}: {error}",)


class Blaming:
    """A block in which one stage works on `documents`, and is blamed for any error.

    An error raised while the next document is fetched is an earlier stage's, and is left as it is.
    """

    def __init__(self, stage: str, documents: Iterable[Doc] = (), whence: Whence | None = None):
        self._stage, self._documents, self._whence = stage, documents, whence
        self._current: Doc | None = None
        self._is_innocent = False

    def __iter__(self) -> Iterator[Doc]:
        try:
            for document in self._documents:
                self._current = document
                yield document
        except OperationFailure:
            self._is_innocent = True
            raise
        self._current = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        if isinstance(error, OperationFailure) and not self._is_innocent:
            origin = None
            if self._current is not None:
                origin = (self._whence and self._whence()) or Origin(self._current)
            blame(error, self._stage, origin)

    def results(self, apply: Callable[..., Iterable[Doc]], *more: object) -> Iterator[Doc]:
        with self:
            yield from apply(iter(self), *more)
