"""The far side of a join: documents filed by value, in a database that spills by itself."""

import sqlite3
from collections.abc import Iterable
from typing import Any

from docstore.language.values import Array, Doc
from docstore.pipelines.blocks import blocks_of
from mapreduce.native import key_bytes, read_values
from mapreduce.pickling import PLAIN_PICKLER


class JoinIndex:
    def __init__(self, filed: Iterable[tuple[Doc, Array]]) -> None:
        self._connection = sqlite3.connect("", isolation_level=None)
        self.close = self._connection.close
        run = self._connection.execute
        run("PRAGMA cache_size = -16000")
        run("BEGIN")
        run("CREATE TABLE documents (body)")
        run("CREATE TABLE entries (key, position)")
        for document, values in filed:
            position = run("INSERT INTO documents VALUES (?)", [*blocks_of([document])]).lastrowid
            for key in set(map(key_bytes, values)):
                run("INSERT INTO entries VALUES (?, ?)", [key, position])
        run("CREATE INDEX by_key ON entries (key, position)")

    def find(self, values: Iterable[Any]) -> list[Doc]:
        found: dict[int, bytes] = {}
        for key in set(map(key_bytes, values)):
            found.update(
                self._connection.execute(
                    "SELECT position, body FROM entries JOIN documents"
                    " ON documents.rowid = position WHERE key = ?",
                    [key],
                )
            )
        return read_values(b"".join([found[each] for each in sorted(found)]), PLAIN_PICKLER)
