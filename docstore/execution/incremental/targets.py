"""Where an incremental job's state lives: in its target's file, or in one beside a server."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import bson

from docstore.backends.mongodb.dialects import EXACT
from docstore.backends.mongodb.target import ServerTarget
from docstore.backends.seams import Commit, Selection, Source, Target
from docstore.execution.arguments import Spec, bypasses_validation
from docstore.execution.jobs.destinations import result_document
from docstore.store.job_state import record_of, save_record
from docstore.store.store import Store
from docstore.store.stored_collection import Stored
from docstore.store.table import Table
from docstore.store.writer import writer_for
from mapreduce.data.partitions import encoded_bytes
from mapreduce.errors import brief, refusal
from mapreduce.native import key_bytes, read_bson


@dataclass
class Home:
    """An embedded target, which holds the results and the state alike."""

    stored: Stored

    def note(self, old: bytes, new: bytes) -> None:
        """Is told of each result that a refresh changes, within its transaction."""

    def send(self) -> None:
        """Is called once the refresh has committed."""


@dataclass
class _Mirror(Home):
    """A local copy of a server's target, and a list of the results that the server may lack."""

    target: ServerTarget
    bypasses_validation: bool

    @property
    def _unsent(self) -> Stored:
        return Stored(self.stored.store, f"{self.stored.name}.unsent")

    def note(self, old: bytes, new: bytes) -> None:
        ids = [read_bson(each)[0]["_id"] for each in (old, new) if each]
        # An `_id` cannot be updated, not even from 1 to 1.0, so the server's result must then go.
        must_delete = not new or repr(ids[0]) != repr(ids[-1])
        entry = result_document(ids[-1], must_delete)
        level = self.stored.store.level()
        assert level
        with writer_for(level, self._unsent.name) as writer:
            if not (row := writer.table.get(key_bytes(ids[-1]))):
                writer.insert([key_bytes(ids[-1])], [entry])
            elif must_delete:
                writer.replace(*row, entry)

    def send(self) -> None:
        """Final values are sent, under the file's lock, so a repeat or a rival does no harm."""
        with self.stored.store.writing(is_joinable=True) as level:
            table = Table.find(level.connection, self.stored.name)
            if table is None or (record := record_of(table)) is None:
                return
            if (identity := self.target.identity()) is None or record.get("sent to") != identity:
                commit = Commit("replace", bypass_validation=self.bypasses_validation)
                self.target.write(_blocks(self.stored), commit)
                save_record(table, record | {"sent to": self.target.identity()})
            else:
                for block in _blocks(self._unsent):
                    self.target.patch(_changes(table, block), self.bypasses_validation)
            self._unsent.drop()


def _blocks(stored: Stored) -> Iterator[bytes]:
    for partition in stored.walk(Selection()):
        yield from encoded_bytes(partition)


def _changes(results: Table, unsent: bytes) -> Iterator[tuple[object, bool, bytes]]:
    for entry in bson.decode_all(unsent, EXACT):
        _, body = results.get(key_bytes(entry["_id"])) or (0, b"")
        yield entry["_id"], entry["value"] or not body, body


@contextmanager
def home_of(target: Target, source: Source, options: Spec) -> Iterator[Home]:
    state = options["incremental"]
    if target.place == source.place:
        raise refusal("an incremental job cannot replace its own source; name another target")
    if isinstance(target, Stored):
        if state is not True:
            raise refusal("an embedded target keeps the state itself; pass incremental=True")
        yield Home(target)
        return
    if not isinstance(target, ServerTarget):
        raise refusal("an incremental job's out must be a collection, not a folder")
    if not isinstance(state, str | os.PathLike):
        raise refusal(
            "a target on a server needs a local file for the job's state; "
            f"pass incremental='state.db' or --state state.db, not {brief(state)}"
        )
    target.check()
    store = Store(Path(state).expanduser())
    try:
        name = hashlib.sha256(repr(target.place).encode()).hexdigest()[:16]
        yield _Mirror(Stored(store, name), target, bypasses_validation(options))
    finally:
        store.close()
