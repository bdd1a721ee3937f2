"""TTL indexes. No thread runs in the background: a call first removes what has expired."""

import time
from contextlib import closing, suppress
from itertools import islice
from typing import Final

from bson import DatetimeMS
from pymongo.errors import PyMongoError

from docstore.store.indexes import Index
from docstore.store.sqlite_file import Wait
from docstore.store.store import Store
from docstore.store.table import Table
from docstore.store.writer import writer_for
from mapreduce.native import key_bytes

_TRUSTED_SECONDS: Final = 1
"""For how long a collection is taken to have no TTL index, though another process may add one."""


def remove_expired(store: Store, name: str) -> None:
    if time.monotonic() < store.without_expiry.get(name, 0) or store.level():
        return
    with store.reading() as connection:
        table = Table.find(connection, name)
        if table is None or not _expiring(table):
            store.without_expiry[name] = time.monotonic() + _TRUSTED_SECONDS
        if table is None or not _expired(table, is_one_enough=True):
            return
    # If the file is read-only, or someone is writing to it, a later call does this.
    with suppress(PyMongoError), store.writing(wait=Wait(store.path, 0)) as level:
        if Table.find(level.connection, name):
            with writer_for(level, name) as writer:
                for position in _expired(writer.table):
                    writer.delete(position, writer.table.body(position))


def _expired(table: Table, is_one_enough: bool = False) -> set[int]:
    """An index has an entry for each date of an array, and none outside its partial filter."""
    found: set[int] = set()
    for index in _expiring(table):
        cutoff = key_bytes(DatetimeMS(int((time.time() - index.spec["expireAfterSeconds"]) * 1000)))
        positions = table.entries(index).in_key_order([(cutoff[:1], cutoff)], is_descending=False)
        with closing(positions):
            found.update(islice(positions, 1 if is_one_enough else None))
    return found


def _expiring(table: Table) -> list[Index]:
    return [each for each in table.indexes if "expireAfterSeconds" in each.spec]
