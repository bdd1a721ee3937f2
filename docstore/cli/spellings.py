"""The mongo shell's spellings of any backend's methods, derived by rule."""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

from docstore.backends.files.names import listing
from docstore.client.collection import BaseCollection, ours
from mapreduce.errors.tracebacks import warn_caller
from mapreduce.native import Document

# The few that are not a method's own name in camel case.
_ALIASES = {
    "toArray": "to_list",
    "getCollectionNames": "list_collection_names",
    "getIndexes": "list_indexes",
}
_SHELL_OBJECT = re.compile(r"Database|Collection|Cursor|Step|Result$")
_READS = re.compile("find|find_one|count_documents|distinct|aggregate|(inline_)?map_reduce")
_DOCUMENT_PARAMETERS = {"filter", "projection", "options", "key_or_list", "value", "out"}


def snake_case(name: str) -> str:
    return _ALIASES.get(name) or re.sub("(?<=[a-z])[A-Z]+", lambda run: f"_{run[0].lower()}", name)


def camel_case(name: str) -> str:
    return re.sub("(?<=.)_(.)", lambda letter: letter[1].upper(), name)


def spelt(value: Any) -> Any:
    """Wrap databases, collections, cursors and results, and give documents their attributes."""
    if type(value) is dict:
        return Document({name: spelt(item) for name, item in value.items()})
    if type(value) is list:
        return list(map(spelt, value))
    kind = type(value)
    if kind.__module__.startswith(("docstore.", "pymongo.")) and _SHELL_OBJECT.search(
        kind.__name__
    ):
        return SpeltCursor(value) if hasattr(kind, "__next__") else Spelt(value)
    return value


def _members(value: object) -> set[str]:
    """An adapter's `__class__` is that of the PyMongo object behind it."""
    return {*dir(type(value)), *dir(value.__class__)}


def _warn_if_absent(collection: BaseCollection) -> None:
    """No error, since a script may well ask whether it has stored anything yet."""
    if (database := collection.database) is not None and not collection._source.exists():
        there = listing(database.list_collection_names())
        message = f"there is no collection {collection.name!r}; {database.name} has {there}"
        warn_caller(message, UserWarning)


class Spelt:
    def __init__(self, wrapped: Any) -> None:
        self.__wrapped__ = wrapped

    def __getattr__(self, name: str) -> Any:
        own = self.__wrapped__
        # A database takes any other name for a collection's, so only real members are respelt.
        members = _members(own)
        is_respelt = name not in members and snake_case(name) in members
        found = getattr(own, snake_case(name) if is_respelt else name)
        if not inspect.isroutine(found):
            return spelt(found)
        if _READS.fullmatch(snake_case(name)) and isinstance(own, BaseCollection):
            _warn_if_absent(own)
        call = _with_options_last(found) if name == camel_case(name) else found
        return wraps(found)(lambda *args, **kwargs: spelt(call(*args, **kwargs)))

    def __getitem__(self, name: Any) -> Any:
        return spelt(self.__wrapped__[name])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)  # It explains the misspelt method.

    def __dir__(self) -> list[str]:
        own = self.__wrapped__
        names = [camel_case(name) for name in _members(own) | _members(self) if name[0] != "_"]
        return names + (own.list_collection_names() if "listCollectionNames" in names else [])

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == getattr(other, "__wrapped__", other))

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    __iter__: Any = None


@ours.register
def _unwrapped(value: Spelt) -> object:
    return ours(value.__wrapped__)


class SpeltCursor(Spelt):
    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return spelt(next(self.__wrapped__))

    def forEach(self, function: Callable[[Any], object]) -> None:
        for document in self:
            function(document)

    def pretty(self) -> "SpeltCursor":
        return self


def _with_options_last(method: Callable[..., Any]) -> Callable[..., Any]:
    """The shell passes options as a last document, and lets an empty filter be left out."""
    parameters = inspect.signature(method).parameters
    positional = [each for each in parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
    required = [each.name for each in positional if each.default is each.empty]

    def call(*args: Any, **kwargs: Any) -> Any:
        if not args and required == ["filter"] and "filter" not in kwargs:
            args = ({},)
        meets = positional[len(args) - 1].name if 0 < len(args) <= len(positional) else None
        is_extra = len(args) > len(required) and meets not in _DOCUMENT_PARAMETERS
        if "args" in parameters:  # find_one, which passes its projection on.
            is_extra = len(args) > 2
        if is_extra and isinstance(args[-1], dict):
            *rest, options = args
            args = tuple(rest)
            kwargs |= {
                snake_case(name) if snake_case(name) in parameters else name: value
                for name, value in options.items()
            }
        return method(*args, **kwargs)

    return call
