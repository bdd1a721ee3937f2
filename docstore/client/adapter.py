"""PyMongo's own databases and collections, with mapReduce put back."""

from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar, Unpack, cast

from bson import CodecOptions
from pymongo import MongoClient
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.command_cursor import CommandCursor
from pymongo.database import Database

from docstore.backends.mongodb.address import Address
from docstore.backends.mongodb.source import ServerSource
from docstore.backends.mongodb.target import ServerTarget
from docstore.client.bases import BaseDatabase, ours
from docstore.client.collection import JobMethods
from docstore.client.commands import command_document, is_map_reduce, map_reduce_command
from docstore.client.options import JobOptions, checked
from docstore.execution.arguments import Spec
from docstore.execution.codecs import Codec
from docstore.execution.jobs.destinations import INLINE
from docstore.execution.pipelines.aggregation import aggregate_on_server
from docstore.language.values import Doc
from mapreduce.job.engine import Map, Reduce

# An adapter passes PyMongo's methods on, which a type checker can only understand as inheritance.
if TYPE_CHECKING:
    _PyMongoDatabase = Database[Doc]
    _PyMongoCollection = Collection[Doc]
else:
    _PyMongoDatabase = _PyMongoCollection = object

T = TypeVar("T")
_INSTALLED: set[object] = set()
"""The `command` methods that `install` has made, so that none is wrapped twice."""
_LOCAL_OPTIONS = {"document_class", "tz_aware", "tzinfo", "uuidrepresentation", "connect", "driver"}
"""The options of a client that a worker can do without when it connects for itself."""


@ours.register(object)  # mongomock may not be installed, so its classes cannot be named here.
def _adapt(value: object, address: Address | None = None) -> object:
    """Wrap PyMongo's or mongomock's database or collection. Return any other value as it is."""
    for kind in type(value).__mro__:
        match kind.__module__.partition(".")[0], kind.__name__:
            case "pymongo", "MongoClient":
                return _ServerClient(value, address)
            case "pymongo" | "mongomock", "Database":
                return ServerDatabase(value, address)
            case "pymongo" | "mongomock", "Collection":
                return ServerCollection(value, address)
    return value


class _Adapter:
    """Passes everything on, and adapts the databases and collections that come back."""

    def __init__(self, adapted: Any, address: Address | None = None) -> None:
        self._adapted, self._address = adapted, address

    if not TYPE_CHECKING:

        @property
        def __class__(self) -> type:
            """Claim PyMongo's class, so that PyMongo and GridFS accept an adapter as their own."""
            return type(self._adapted)

        def __getattr__(self, name: str) -> object:
            found = _adapt(getattr(self._adapted, name), self._address)
            if isinstance(found, _Adapter) or not callable(found) or name == "client":
                return found
            return wraps(found)(lambda *args, **more: _adapt(found(*args, **more), self._address))

        def __call__(self, *args: object, **kwargs: object) -> object:
            return self._adapted(*args, **kwargs)  # PyMongo explains the misspelt method.

        __iter__ = None

    def __getitem__(self, name: str) -> "ServerCollection":
        return ServerCollection(self._adapted[name], self._address)

    def __eq__(self, other: object) -> bool:
        return bool(self._adapted == (other._adapted if isinstance(other, _Adapter) else other))

    def __bool__(self) -> NoReturn:
        return bool(self._adapted)  # type: ignore[misc]  # PyMongo raises, but mongomock does not.

    def __copy__(self) -> object:
        return _adapt(self._adapted, self._address)

    def __hash__(self) -> int:
        return hash(self._adapted)

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("a connection to MongoDB cannot be pickled")


class _ServerClient(_Adapter):
    """PyMongo's client, whose databases run jobs."""

    def __getitem__(self, name: str) -> Any:
        return ServerDatabase(self._adapted[name], self._address)

    def __bool__(self) -> bool:  # type: ignore[override]
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._adapted.close()

    def __repr__(self) -> str:
        return repr(self._adapted)


def server_client(host: Any, args: Sequence[Any], options: Doc) -> Any:
    """Workers connect for themselves only if the URI says all that they need to."""
    options = {name: value for name, value in options.items() if name != "javascript"}
    if isinstance(host, list | tuple) and len(host) == 1:
        [host] = host
    if not isinstance(host, str):
        return _ServerClient(MongoClient(host, *args, **options))
    address = Address(host.strip())
    uri_says_all = not args and {name.lower() for name in options} <= _LOCAL_OPTIONS
    return _ServerClient(address.client(*args, **options), address if uri_says_all else None)


class ServerDatabase(_Adapter, BaseDatabase, _PyMongoDatabase):
    """A PyMongo database whose collections run jobs. In the examples, `client` is a MongoClient."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> "ServerCollection": ...

    def get_sibling_db(self, name: str) -> "ServerDatabase":
        """Return another database on the same server.

        >>> docstore.connect(client.shop).get_sibling_db("archive")
        ServerDatabase('archive')
        """
        return ServerDatabase(self._adapted.client[name], self._address)

    def command(
        self, command: str | Spec, value: object = 1, *args: object, **fields: object
    ) -> Any:
        """Run `mapReduce` in this program's processes, and send any other command to the server.

        >>> shop = docstore.connect(client.shop)
        >>> shop.command("mapReduce", "orders", map=by_sku, reduce=add_up, out="totals")
        {'result': 'totals', 'ok': 1.0}
        """
        if is_map_reduce(spec := command_document(command, value, fields)) and not args:
            codec_options: Any = spec.pop("codec_options", None)
            own = self if codec_options is None else self.with_options(codec_options)
            for name in "read_preference", "check":  # The source has the first; errors are raised.
                spec.pop(name, None)
            return map_reduce_command(cast(BaseDatabase, own), spec)
        return self._adapted.command(
            command, *(() if value == 1 and not args else (value, *args)), **fields
        )

    def close(self) -> None:
        """Close the client if `connect` made it from a URI. A client that you made stays open.

        >>> docstore.connect(client.shop).close()
        >>> client.shop.orders.count_documents({})
        3
        """
        if self._address and self._address.is_from_connect:
            self._adapted.client.close()

    def __repr__(self) -> str:
        return f"ServerDatabase({self._adapted.name!r})"


class ServerCollection(_Adapter, JobMethods, _PyMongoCollection):
    """A PyMongo collection that also has the mapReduce methods."""

    database: ServerDatabase
    _source: ServerSource
    _adapted: Collection[Doc]

    def __init__(self, adapted: Any, address: Address | None = None) -> None:
        super().__init__(adapted, address)
        self._source = ServerSource(adapted, address)
        self.database = ServerDatabase(adapted.database, address)
        given = adapted.codec_options  # mongomock has a class of its own.
        is_pymongos = isinstance(given, CodecOptions)
        self._codec = Codec(given if is_pymongos else CodecOptions(tz_aware=given.tz_aware))

    def _sent(self, argument: T) -> T:
        return argument  # The user's own client encodes it.

    def _target(self) -> ServerTarget:
        return ServerTarget(self._adapted)

    def aggregate(
        self,
        pipeline: Sequence[Spec],
        session: ClientSession | None = None,
        *more: Any,
        **options: Any,
    ) -> CommandCursor[Doc]:
        """Run a pipeline on the server, and warn if a leading `$match` seems to be misspelt.

        >>> list(docstore.connect(client.shop).orders.aggregate([{"$count": "orders"}]))
        [{'orders': 3}]
        """
        if session is None and not more:  # A session may see documents that the check cannot.
            return aggregate_on_server(self._source, self.database._catalog(), pipeline, options)
        return self._adapted.aggregate(pipeline, session, *more, **options)

    def __repr__(self) -> str:
        return f"ServerCollection({self._adapted.full_name!r})"


def install() -> None:
    """Give PyMongo's and mongomock's own collections `map_reduce` and `inline_map_reduce` back.

    They take PyMongo 3's arguments, and docstore runs them, as it then does the `mapReduce`
    command, which MongoEngine sends. Here `client` is a MongoClient.

    >>> docstore.install()
    >>> client.shop.orders.inline_map_reduce(by_sku, add_up)
    [{'_id': 'pears', 'value': 7}, {'_id': 'tea', 'value': 10}]
    """
    for package in filter(find_spec, ("pymongo", "mongomock")):
        kind = import_module(f"{package}.collection").Collection
        kind.map_reduce, kind.inline_map_reduce = map_reduce, inline_map_reduce
        kind = import_module(f"{package}.database").Database
        if kind.command not in _INSTALLED:
            _INSTALLED.add(command := _running_jobs(kind.command))
            kind.command = command


def _running_jobs(original: Callable[..., object]) -> Callable[..., object]:
    @wraps(original)
    def command(self: object, command: str | Spec, *args: Any, **fields: Any) -> object:
        if args[1:] or not is_map_reduce(command_document(command, 1, {})):
            return original(self, command, *args, **fields)
        return ServerDatabase(self).command(command, *args, **fields)

    return command


@checked
def map_reduce(  # type: ignore[misc]  # JobOptions lists session too.
    self: Collection[Doc],
    map: Map,
    reduce: Reduce | None,
    out: object,
    full_response: bool = False,
    session: None = None,
    **options: Unpack[JobOptions],
) -> object:
    """Run a job as PyMongo 3 did, with the options of `docstore.Collection.map_reduce`.

    >>> docstore.install()
    >>> client.shop.orders.map_reduce(by_sku, add_up, "totals").find_one("tea")
    {'_id': 'tea', 'value': 10}
    """
    own = ServerCollection(self)
    result = own.map_reduce(map, reduce, out, full_response, session=session, **options)
    return result._adapted if isinstance(result, ServerCollection) else result


@checked
def inline_map_reduce(  # type: ignore[misc]  # JobOptions lists session too.
    self: Collection[Doc],
    map: Map,
    reduce: Reduce | None,
    full_response: bool = False,
    session: None = None,
    *,
    out: object = INLINE,
    **options: Unpack[JobOptions],
) -> object:
    """Run a job as PyMongo 3 did, and return its results or the whole response.

    >>> docstore.install()
    >>> client.shop.orders.inline_map_reduce(by_sku, add_up, query={"status": "B"})
    [{'_id': 'tea', 'value': 9}]
    """
    own = ServerCollection(self)
    return own.inline_map_reduce(map, reduce, full_response, out=out, session=session, **options)
