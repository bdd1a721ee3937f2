"""Which documents have changed since a mark. A collection keeps this only while it has a mark."""

import secrets
import sqlite3
from typing import NamedTuple

from docstore.store.table import Table


class Mark(NamedTuple):
    """A moment in one collection's history. No copy of a file from before it has its token."""

    token: bytes
    revision: int
    last_position: int


def add_mark(table: Table, follower: str) -> Mark:
    mark = Mark(secrets.token_bytes(16), table.revision, table.last_position)
    run = table.connection.execute
    run("INSERT INTO marks VALUES (NULL, ?, ?, ?, ?, ?)", [table.id, follower, *mark])
    _settle(table.connection, table.id)
    return mark


def mark_in(table: Table, token: bytes) -> Mark | None:
    query = "SELECT token, revision, last_position FROM marks WHERE token = ? AND collection = ?"
    row = table.connection.execute(query, [token, table.id]).fetchone()
    return row and Mark(*row)


def changed_since(table: Table, mark: Mark) -> list[int]:
    """The positions, up to the mark's last, whose documents have been changed or deleted."""
    rows = table.connection.execute(
        "SELECT position FROM changes WHERE collection = ? AND position <= ? AND revision > ?"
        " ORDER BY position",
        [table.id, mark.last_position, mark.revision],
    )
    return [position for (position,) in rows]


def note_change(table: Table, position: int) -> None:
    """Whatever lies past every mark is new to all followers, so the log never outgrows them."""
    if position <= table.last_marked:
        row = table.id, position, table.revision
        table.connection.execute("INSERT OR REPLACE INTO changes VALUES (?, ?, ?)", row)


def remove_mark(connection: sqlite3.Connection, token: bytes) -> None:
    _remove(connection, "token = ?", token)


def remove_earlier_marks(connection: sqlite3.Connection, token: bytes) -> None:
    """Those that the same follower left before this one, as its killed runs do."""
    own = "FROM marks WHERE token = ?1"
    _remove(connection, f"follower = (SELECT follower {own}) AND id < (SELECT id {own})", token)


def remove_marks_of(connection: sqlite3.Connection, follower: str) -> None:
    _remove(connection, "follower = ?", follower)


def _remove(connection: sqlite3.Connection, where: str, value: object) -> None:
    query = f"SELECT DISTINCT collection FROM marks WHERE {where}"
    collections = connection.execute(query, [value]).fetchall()
    connection.execute(f"DELETE FROM marks WHERE {where}", [value])
    for (collection,) in collections:
        _settle(connection, collection)


def _settle(connection: sqlite3.Connection, collection: int) -> None:
    """Keep only as much of the log as the collection's marks need."""
    revision, last = connection.execute(
        "SELECT min(revision), coalesce(max(last_position), 0) FROM marks WHERE collection = ?",
        [collection],
    ).fetchone()
    connection.execute("UPDATE collections SET last_marked = ? WHERE id = ?", [last, collection])
    connection.execute(
        "DELETE FROM changes WHERE collection = ?1 AND (?2 IS NULL OR revision <= ?2)",
        [collection, revision],
    )
