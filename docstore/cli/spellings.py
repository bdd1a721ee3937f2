"""The mongo shell's spellings of any backend's methods, derived by rule."""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import pymongo.collection
import pymongo.command_cursor
import pymongo.cursor
import pymongo.database
import pymongo.results

from docstore.backends.files.names import listing
from docstore.client import CommandCursor, Cursor
from docstore.client.bases import BaseCollection, BaseDatabase, ours
from docstore.language.values import Doc
from mapreduce.errors.tracebacks import warn_caller
from mapreduce.native import Document

# The shell's few names that are not just a method's own name in camel case.
_ALIASES = {
    "toArray": "to_list",
    "getCollectionNames": "list_collection_names",
    "getIndexes": "list_indexes",
}
_CURSORS = (Cursor, CommandCursor, pymongo.cursor.Cursor, pymongo.command_cursor.CommandCursor)
_SHELL_OBJECTS = (
    BaseDatabase,
    BaseCollection,
    pymongo.database.Database,
    pymongo.collection.Collection,
    pymongo.results.BulkWriteResult,
    pymongo.results.DeleteResult,
    pymongo.results.InsertManyResult,
    pymongo.results.InsertOneResult,
    pymongo.results.UpdateResult,
)
_READS = re.compile("find|find_one|count_documents|distinct|aggregate|(inline_)?map_reduce")
_DOCUMENT_PARAMETERS = {"filter", "projection", "options", "key_or_list", "value", "out"}


def snake_case(name: str) -> str:
    return _ALIASES.get(name) or re.sub("(?<=[a-z])[A-Z]+", lambda run: f"_{run[0].lower()}", name)


def camel_case(name: str) -> str:
    return re.sub("(?<=.)_(.)", lambda letter: letter[1].upper(), name)


def spelt(value: object) -> object:
    """Wrap databases, collections, cursors and results, and give documents their attributes."""
    if type(value) is dict:
        return Document({name: spelt(item) for name, item in value.items()})
    if type(value) is list:
        return list(map(spelt, value))
    if isinstance(value, _CURSORS):
        return SpeltCursor(value)
    return Spelt(value) if isinstance(value, _SHELL_OBJECTS) else value


def _members(value: object) -> set[str]:
    """List the members, and for an adapter also those of the PyMongo class behind it."""
    return {*dir(type(value)), *dir(value.__class__)}


def _warn_if_absent(collection: BaseCollection) -> None:
    """Only warn, since a script may read a collection to see whether it has been filled yet."""
    if (database := collection.database) is not None and not collection._source.exists():
        there = listing(database.list_collection_names())
        message = f"there is no collection {collection.name!r}; {database.name} has {there}"
        warn_caller(message, UserWarning)


class Spelt:
    """Wraps an object so that its methods also answer to their camel-case names."""

    def __init__(self, wrapped: Any) -> None:
        self.__wrapped__ = wrapped

    def __getattr__(self, name: str) -> object:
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

    def __getitem__(self, name: object) -> object:
        return spelt(self.__wrapped__[name])

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self.__wrapped__(*args, **kwargs)  # The collection explains the misspelt method.

    def __dir__(self) -> list[str]:
        own = self.__wrapped__
        names = [camel_case(name) for name in _members(own) | _members(self) if name[0] != "_"]
        return names + (own.list_collection_names() if "listCollectionNames" in names else [])

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == (other.__wrapped__ if isinstance(other, Spelt) else other))

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    __iter__: Any = None  # Otherwise Python would iterate by `__getitem__`.


@ours.register
def _unwrapped(value: Spelt) -> object:
    return ours(value.__wrapped__)


class SpeltCursor(Spelt):
    def __iter__(self) -> Iterator[object]:
        return self

    def __next__(self) -> object:
        return spelt(next(self.__wrapped__))

    def forEach(self, function: Callable[[object], object]) -> None:
        for document in self:
            function(document)

    def pretty(self) -> "SpeltCursor":
        return self


def keywords(method: Callable[..., object], options: Doc) -> Doc:
    """Respell each option that the method names in snake case. PyMongo takes others as they are."""
    parameters = inspect.signature(method).parameters if options else {}
    return {
        snake_case(name) if snake_case(name) in parameters else name: value
        for name, value in options.items()
    }


def _with_options_last(method: Callable[..., object]) -> Callable[..., object]:
    """The shell passes options as a last document, and lets an empty filter be left out."""
    parameters = inspect.signature(method).parameters
    positional = [each for each in parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
    required = [each.name for each in positional if each.default is each.empty]

    def call(*args: object, **kwargs: object) -> object:
        if not args and required == ["filter"] and "filter" not in kwargs:
            args = ({},)
        last = positional[len(args) - 1].name if 0 < len(args) <= len(positional) else None
        is_extra = len(args) > len(required) and last not in _DOCUMENT_PARAMETERS
        if "args" in parameters:  # PyMongo's find_one takes its projection in *args.
            is_extra = len(args) > 2
        if is_extra and isinstance(options := args[-1], dict):
            args = args[:-1]
            kwargs |= keywords(method, options)
        return method(*args, **kwargs)

    return call
