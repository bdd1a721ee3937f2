"""What the databases and the collections of every backend have in common."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, Self, TypeVar

from docstore.backends.seams import Catalog, Source, Target
from docstore.client.options import Callee
from docstore.execution.arguments import Spec, settings_in
from docstore.execution.codecs import USUAL_CODEC
from docstore.execution.jobs.feeds import Feed
from docstore.execution.stored_javascript import SYSTEM_JS, stored_in
from docstore.language.expressions.javascript import Permit
from docstore.language.values import Doc
from mapreduce.errors import brief, refusal
from mapreduce.job.engine import Map

T = TypeVar("T")


@singledispatch
def ours(value: object) -> object:
    """Return docstore's collection or database for a value that stands for one, or else the value.

    The adapter registers PyMongo's objects here, and the shell registers its wrappers.
    """
    return value


class BaseDatabase(Callee):
    """What jobs and pipelines need from a database of any backend."""

    name: str
    __getitem__: Callable[..., "BaseCollection"]
    get_sibling_db: Callable[..., "BaseDatabase"]
    list_collection_names: Callable[..., list[str]]
    close: Callable[..., None]

    def _catalog(self) -> Catalog:
        return Catalog(
            self.name,
            self.list_collection_names,
            source=lambda name: self[name]._source,
            target=lambda name: self[name]._target(),
            sibling=lambda name: self.get_sibling_db(name)._catalog(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class BaseCollection(Callee):
    """What a job needs from a collection: a `_source`, and a `_target` if it takes results."""

    name: str
    database: BaseDatabase | None = None
    map_reduce: Callable[..., Any]
    _source: Source
    _codec = USUAL_CODEC
    _runs_javascript = False

    def _stored_javascript(self) -> Doc:
        return stored_javascript_of(self.database)

    def _permit(self, options: Spec | None = None) -> Permit | None:
        if not self._runs_javascript:
            return None
        return Permit(self._stored_javascript, settings_in(options or {}))

    def _target(self) -> Target:
        raise refusal(f"out must be a name or a writable collection, not {brief(self)}")

    def _feed(self, map: Map, options: Spec) -> Feed:
        sent = {**options, "query": self._sent(options.get("query"))}
        return Feed.of(self._source, map, sent, self._stored_javascript, self._permit(options))

    def _sent(self, argument: T) -> T:
        return self._codec.sent(argument)


def stored_javascript_of(database: BaseDatabase | None) -> Doc:
    return {} if database is None else stored_in(database[SYSTEM_JS]._source)
