"""A server's commands: `mapReduce` for any database, and the everyday ones for an embedded one."""

import copy
import inspect
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Final

from pymongo import IndexModel

from docstore.client.bases import BaseCollection, BaseDatabase, ours
from docstore.execution.arguments import Spec
from docstore.language.values import Doc
from mapreduce.data.encoding import MAX_DOCUMENT_BYTES
from mapreduce.errors import brief, codes, refusal

if TYPE_CHECKING:
    from docstore.client.embedded_database import Database

_BUILD: Final = {
    "version": "8.0.0",
    "versionArray": [8, 0, 0, 0],
    "bits": 64,
    "modules": [],
    "maxBsonObjectSize": MAX_DOCUMENT_BYTES,
}


def command_document(command: str | Spec, value: object, fields: Spec) -> Doc:
    return {**({command: value} if isinstance(command, str) else command), **fields}


def is_map_reduce(command: Spec) -> bool:
    return next(iter(command), "") in ("mapReduce", "mapreduce")


def map_reduce_command(database: BaseDatabase, command: Spec) -> Doc:
    """Run the server's `mapReduce` command here, and reply as a server does."""
    fields: Doc = {**command}
    source = ours(fields.pop(next(iter(fields))))
    if missing := [each for each in ("map", "reduce", "out") if fields.get(each) is None]:
        raise refusal(
            f"the mapReduce command needs {missing[0]!r}; add it", codes.IDL_FAILED_TO_PARSE
        )
    if "explain" in fields:
        raise refusal("the mapReduce command takes no explain; pass it to map_reduce")
    collection = database[source.name if isinstance(source, BaseCollection) else source]
    response = collection.map_reduce(full_response=True, **fields)
    return {field: response[field] for field in ("results", "result", "ok") if field in response}


def _hello(db: "Database", _: object) -> Doc:
    return {
        "isWritablePrimary": True,
        "ismaster": True,
        "maxBsonObjectSize": MAX_DOCUMENT_BYTES,
        "localTime": datetime.now(UTC).replace(tzinfo=None),
        "readOnly": False,
    }


def _count(
    db: "Database", name: str, query: Spec | None = None, limit: int = 0, **more: Any
) -> Doc:
    return {"n": db[name].count_documents(query or {}, limit=abs(limit) or None, **more)}


def _distinct(db: "Database", name: str, key: str, query: Spec | None = None, **more: Any) -> Doc:
    return {"values": db[name].distinct(key, query, **more)}


def _aggregate(db: "Database", name: str, pipeline: Any, cursor: object = None, **more: Any) -> Doc:
    return _cursor(f"{db.name}.{name}", db[name].aggregate(pipeline, **more))


def _cursor(namespace: str, documents: Any) -> Doc:
    return {"cursor": {"firstBatch": list(documents), "id": 0, "ns": namespace}}


def _check_scale(scale: object) -> None:
    if not isinstance(scale, int | float) or not scale >= 1:
        raise refusal(f"scale must be a number from 1, not {brief(scale)}")


def _collection_statistics(db: "Database", name: str, scale: int = 1) -> Doc:
    _check_scale(scale)
    with db[name]._stored.table() as table:
        count, size = (table.count, table.size) if table else (0, 0)
        indexes = len(table.indexes) + 1 if table else 0
    average = {"avgObjSize": size // count} if count else {}
    sizes = {"size": size // scale, "count": count, **average, "nindexes": indexes}
    return {"ns": f"{db.name}.{name}", **sizes, "capped": False, "scaleFactor": scale}


def _database_statistics(db: "Database", _: object, scale: int = 1) -> Doc:
    _check_scale(scale)
    each = [_collection_statistics(db, name) for name in db.list_collection_names()]
    count, size, indexes = (sum(x[name] for x in each) for name in ("count", "size", "nindexes"))
    return {
        "db": db.name,
        "collections": len(each),
        "views": 0,
        "objects": count,
        "avgObjSize": size / (count or 1),
        "dataSize": size / scale,
        "storageSize": db._store.path.stat().st_size / scale,
        "indexes": indexes,
        "scaleFactor": scale,
    }


def _create_indexes(db: "Database", name: str, indexes: list[Doc]) -> None:
    specs = map(dict, indexes)
    db[name].create_indexes([IndexModel(each.pop("key"), **each) for each in specs])


def _create(db: "Database", name: str, **options: Any) -> None:
    db.create_collection(name, check_exists=False, **options)


_COMMANDS: Final[dict[str, Callable[..., Doc | None]]] = {
    "ping": lambda db, _: None,
    "hello": _hello,
    "isMaster": _hello,
    "buildInfo": lambda db, _: copy.deepcopy(_BUILD),
    "count": _count,
    "distinct": _distinct,
    "aggregate": _aggregate,
    "collStats": _collection_statistics,
    "dbStats": _database_statistics,
    "create": _create,
    "createIndexes": _create_indexes,
    "drop": lambda db, name: db.drop_collection(name),
    "dropIndexes": lambda db, name, index: db[name].drop_index(index),
    "dropDatabase": lambda db, _: db.client.drop_database(db),
    "listDatabases": lambda db, _, nameOnly=False: {"databases": list(db.client.list_databases())},
    "listCollections": lambda db, _, filter=None, nameOnly=False: _cursor(
        f"{db.name}.$cmd.listCollections", db.list_collections(filter=filter)
    ),
    "listIndexes": lambda db, name: _cursor(f"{db.name}.{name}", db[name].list_indexes()),
}
_BY_LOWER_CASE: Final = {name.lower(): run for name, run in _COMMANDS.items()}


def run_command(db: "Database", command: Spec) -> Doc:
    if is_map_reduce(command):
        return map_reduce_command(db, command)
    name, *others = command or [""]
    if (run := _BY_LOWER_CASE.get(name.lower())) is None:
        raise refusal(
            f"no such command here: {brief(name)}; use mapReduce, {', '.join(_COMMANDS)}",
            codes.COMMAND_NOT_FOUND,
        )
    fields = {each: command[each] for each in others if each != "comment"}
    try:
        call = inspect.signature(run).bind(db, command[name], **fields)
    except TypeError as error:
        raise refusal(f"the {name} command {error}", codes.IDL_UNKNOWN_FIELD) from None
    return {**(run(*call.args, **call.kwargs) or {}), "ok": 1.0}
