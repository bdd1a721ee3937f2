"""Python's side of `database.js`: call any method of a client, a database or a collection."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from decimal import Decimal
from itertools import count, islice
from typing import Any

import pymongo
from bson import Decimal128
from pymongo import results
from pymongo.errors import BulkWriteError, OperationFailure

from docstore.backends.mongodb.address import is_uri
from docstore.cli.messages import describe
from docstore.cli.spellings import camel_case, keywords, snake_case
from docstore.client import MongoClient
from docstore.language.values import Doc
from mapreduce.errors import refusal
from mapreduce.functions.javascript import wire

_BATCH_DOCUMENTS, _BATCH_CHARACTERS = 1000, 4_000_000
_DEFAULT_SERVER = re.compile(
    r"mongodb://([^/@]*@)?(localhost|127\.0\.0\.1|\[::1\])(:27017)?(/(?P<name>[^?]*))?(\?.*)?"
)
_RESULT_FIELDS: dict[type, str] = {
    results.InsertOneResult: "inserted_id",
    results.InsertManyResult: "inserted_ids",
    results.UpdateResult: "matched_count modified_count upserted_id did_upsert",
    results.DeleteResult: "deleted_count",
    results.BulkWriteResult: (
        "inserted_count matched_count modified_count deleted_count upserted_count upserted_ids"
    ),
}
_WRITES = {
    "insertOne": pymongo.InsertOne,
    "updateOne": pymongo.UpdateOne,
    "updateMany": pymongo.UpdateMany,
    "replaceOne": pymongo.ReplaceOne,
    "deleteOne": pymongo.DeleteOne,
    "deleteMany": pymongo.DeleteMany,
}


class Calls:
    """The clients and the unfinished cursors of one script, which JavaScript knows by number."""

    def __init__(self, client: Any, where: str | None, cleanup: ExitStack) -> None:
        self._is_on_disk = bool(where and not is_uri(where))
        self._clients, self._cleanup = [client], cleanup
        self._cursors: dict[int, Any] = {}
        self._numbers = count(1)
        cleanup.callback(self._close_cursors)

    def connect(self, uri: str) -> Doc:
        """A script that was given a folder or a file reaches no server."""
        if self._is_on_disk:
            # If two servers both stood for `--db`, a script that copies would drop its own source.
            if not (default := _DEFAULT_SERVER.fullmatch(uri)):
                raise refusal(
                    "--db names a folder or a file, so the script may not connect to this server; "
                    "write new Mongo() to use --db, or leave --db out to use the server"
                )
            return {"number": 0, "name": default["name"] or "test"}
        client = self._cleanup.enter_context(closing(MongoClient(uri, javascript=True)))
        self._clients.append(client)
        return {"number": len(self._clients) - 1, "name": client.get_default_database("test").name}

    def call(self, path: list[Any], method: str, arguments: list[Any], options: Doc) -> object:
        """`path` is a client's number, then perhaps a database's name, then a collection's."""
        owner = self._clients[path[0]]
        for name in path[1:]:
            owner = owner[name]
        arguments = _storable(arguments)
        if method == "bulkWrite":
            arguments[0] = list(map(_write_request, arguments[0]))
        function = getattr(owner, snake_case(method))
        return self._reply(function(*arguments, **keywords(function, _storable(options))))

    def find(self, path: list[Any], arguments: list[Any], steps: Doc) -> Doc:
        """`steps` has the argument for each method of the cursor that the script has called."""
        client, database, collection = path
        cursor = self._clients[client][database][collection].find(*_storable(arguments))
        for method, argument in _storable(steps).items():
            step = getattr(cursor, snake_case(method))
            if method == "explain":
                return dict(step())
            cursor = step(argument)
        return self._opened(cursor)

    def more(self, number: int) -> Doc:
        """Read a cursor's next batch. The reply has no `number` once the cursor has ended."""
        documents, size = [], 0
        for document in islice(self._cursors[number], _BATCH_DOCUMENTS):
            documents.append(text := wire.dumps(document))
            if (size := size + len(text)) > _BATCH_CHARACTERS:
                break
        has_ended = len(documents) < _BATCH_DOCUMENTS and size <= _BATCH_CHARACTERS
        if has_ended:
            self.close(number)
        return {"batch": f"[{','.join(documents)}]", "number": None if has_ended else number}

    def close(self, number: int) -> None:
        self._cursors.pop(number).close()

    def _close_cursors(self) -> None:
        for cursor in self._cursors.values():
            cursor.close()

    def _opened(self, cursor: object) -> Doc:
        self._cursors[number := next(self._numbers)] = cursor
        return self.more(number)

    def _reply(self, value: object) -> object:
        if isinstance(value, Iterator):
            return self._opened(value)
        if fields := _RESULT_FIELDS.get(type(value)):
            names = ["acknowledged", *fields.split()]
            return {camel_case(name): _with_text_keys(getattr(value, name)) for name in names}
        # The script makes its own collection objects, so one that a method returns is not sent.
        return value if isinstance(value, Mapping | list | str | int) else None


def failure_of(error: Exception) -> Doc:
    """Give the fields of the error that a script catches."""
    message = describe(error.with_traceback(None)).removeprefix("error: ")
    if not isinstance(error, OperationFailure):
        kind = type(error).__name__
        return {"name": kind, "message": message.removeprefix(f"{kind}: ")}
    fields = {"name": "MongoServerError", "message": message, "code": error.code}
    details = error.details or {}
    if isinstance(error, BulkWriteError) and (errors := details["writeErrors"]):
        brief = [{name: each[name] for name in ("index", "code", "errmsg")} for each in errors]
        first = {"message": errors[0]["errmsg"], "code": errors[0]["code"]}
        return {"name": "MongoBulkWriteError", **first, "writeErrors": brief}
    return fields | {name: details[name] for name in ("codeName", "keyValue") if name in details}


def _storable(value: Any) -> Any:
    """As in mongosh, a whole number is an int if it fits 32 bits, and otherwise a double."""
    if type(value) is dict:
        return {name: _storable(each) for name, each in value.items()}
    if type(value) is list:
        return list(map(_storable, value))
    if type(value) is int and not -(2**31) <= value < 2**31:
        return float(value)
    return Decimal128(value) if type(value) is Decimal else value


def _write_request(write: object) -> object:
    if isinstance(write, dict) and len(write) == 1:
        [(kind, fields)] = write.items()
        if kind in _WRITES and isinstance(fields, dict):
            return _WRITES[kind](**{snake_case(name): each for name, each in fields.items()})
    raise TypeError(f"each write of bulkWrite has one field, one of {', '.join(_WRITES)}")


def _with_text_keys(value: object) -> object:
    """PyMongo keys a bulk write's upserted ids by position, and JSON's keys are text."""
    return {str(key): each for key, each in value.items()} if isinstance(value, dict) else value
