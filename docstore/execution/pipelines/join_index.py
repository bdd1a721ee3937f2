"""Find the documents that a join needs, however large their collection is."""

import heapq
import sqlite3
from collections.abc import Iterable, Iterator

from docstore.execution.pipelines.blocks import blocks_of
from docstore.language.values import Array, Doc
from mapreduce.data.pickling import PLAIN_PICKLER
from mapreduce.native import key_bytes, read_values

_FIRST_PAGE, _LONGEST_PAGE = 4, 1024


class JoinIndex:
    """A join's foreign documents, filed by value in a temporary database that spills to disk."""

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

    def find(self, values: Iterable[object]) -> Iterator[Doc]:
        filed = [self._under(key) for key in set(map(key_bytes, values))]
        last = 0
        for position, body in filed[0] if len(filed) == 1 else heapq.merge(*filed):
            if position != last:
                yield from read_values(body, PLAIN_PICKLER)
            last = position

    def _under(self, key: bytes) -> Iterator[tuple[int, bytes]]:
        """Pages grow, so that a reader who stops early has paid for little more than it took."""
        after, size = 0, _FIRST_PAGE
        while True:
            page = self._connection.execute(
                "SELECT position, body FROM entries JOIN documents ON documents.rowid = position"
                " WHERE key = ? AND position > ? ORDER BY position LIMIT ?",
                [key, after, size],
            ).fetchall()
            yield from page
            if len(page) < size:
                return
            after, size = page[-1][0], min(4 * size, _LONGEST_PAGE)
