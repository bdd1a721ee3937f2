"""PyMongo's own databases and collections, with mapReduce put back."""

from functools import cached_property, wraps
from typing import Any, Self

from docstore.backends.mongodb.address import Address
from docstore.backends.mongodb.source import ServerSource
from docstore.backends.mongodb.target import ServerTarget
from docstore.client.command import is_map_reduce, run_command
from docstore.client.job_methods import JobMethods
from docstore.client.out import Collections
from docstore.execution.pipelines.server_pipelines import aggregate_on_server


def kind_of(value: object) -> str | None:
    """`Database` or `Collection` for one of PyMongo's or mongomock's, without importing it."""
    for kind in type(value).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("pymongo", "mongomock") and kind.__name__ in ("Database", "Collection"):
            return kind.__name__
    return None


class _Adapter:
    """Passes everything on, and adapts the databases and collections that come back."""

    def __init__(self, adapted: Any, address: Address | None = None) -> None:
        self._adapted, self._address = adapted, address

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """So that PyMongo and GridFS take an adapter wherever they take their own."""
        return type(self._adapted)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._adapted, name)
        if kind_of(found) or not callable(found) or name == "client":
            return self._adapt(found)
        return wraps(found)(lambda *args, **kwargs: self._adapt(found(*args, **kwargs)))

    def __getitem__(self, name: str) -> Any:
        return self._adapt(self._adapted[name])

    def _adapt(self, value: Any) -> Any:
        return adapted(value, self._address)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return self._adapted(*args, **kwargs)  # PyMongo explains the misspelt method.

    __iter__ = None

    def __eq__(self, other: object) -> bool:
        return bool(self._adapted == getattr(other, "_adapted", other))

    def __bool__(self) -> bool:
        return bool(self._adapted)

    def __copy__(self) -> Any:
        return self._adapt(self._adapted)

    def __hash__(self) -> int:
        return hash(self._adapted)

    def __reduce_ex__(self, protocol: object) -> Any:
        raise TypeError("a connection to MongoDB cannot be pickled")


class ServerDatabase(_Adapter):
    def get_sibling_db(self, name: str) -> "ServerDatabase":
        """Another database on the same server."""
        return ServerDatabase(self._adapted.client[name], self._address)

    def command(self, command: Any, value: Any = 1, *args: Any, **options: Any) -> Any:
        """`mapReduce` runs here. Any other command goes to the server."""
        if is_map_reduce(command) and not args:
            return run_command(self, command, value, options)
        return self._adapted.command(
            command, *(() if value == 1 and not args else (value, *args)), **options
        )

    def close(self) -> None:
        """Close the client that `connect` made. One that the caller made stays open."""
        if self._address:
            self._adapted.client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"ServerDatabase({self._adapted.name!r})"


class ServerCollection(_Adapter, JobMethods):
    as_source: ServerSource

    def __init__(self, adapted: Any, address: Address | None = None) -> None:
        super().__init__(adapted, address)
        self.as_source = ServerSource(adapted, address)
        self.database = ServerDatabase(adapted.database, address)

    @cached_property
    def as_target(self) -> ServerTarget:  # type: ignore[override]
        return ServerTarget(self._adapted)

    def aggregate(self, pipeline: Any, session: Any = None, *more: Any, **options: Any) -> Any:
        """The server's own, with a check on a leading `$match` that matches nothing."""
        if session is not None or more:  # A session may see documents that the check cannot.
            return self._adapted.aggregate(pipeline, session, *more, **options)
        return aggregate_on_server(self.as_source, Collections(self.database), pipeline, options)

    def __repr__(self) -> str:
        return f"ServerCollection({self._adapted.full_name!r})"


def adapted(value: Any, address: Address | None = None) -> Any:
    """Give PyMongo's or mongomock's database or collection mapReduce. Anything else is returned."""
    match kind_of(value):
        case "Database":
            return ServerDatabase(value, address)
        case "Collection":
            return ServerCollection(value, address)
    return value
