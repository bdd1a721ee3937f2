"""Import into an embedded database. Threads read and check it, while the caller's thread writes."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Final

from bson import DatetimeMS
from bson.errors import BSONError
from pymongo.errors import DuplicateKeyError, OperationFailure, WriteError

from docstore.backends.mongodb.failures import cause_of
from docstore.execution.imports.plans import Import, indexes_of
from docstore.execution.queries import count_documents
from docstore.execution.scans import LocalSource
from docstore.execution.writes.changes import insert, new_document
from docstore.execution.writes.indexes import build_indexes
from docstore.language.query import Query
from docstore.language.values import Doc, is_number
from docstore.store.id_keys import id_keys
from docstore.store.storable import storable, with_ids_first
from docstore.store.stored_collection import Stored
from docstore.store.writer import Writer
from mapreduce.data.partitions import Batch, BsonPartition, Partition, Piece, encoded
from mapreduce.errors import BadInput, codes
from mapreduce.native import plain
from mapreduce.shuffle.tally import Tally, skipping

_PARTITIONS_AHEAD: Final = 4  # Reading is quicker than writing, so more would only take memory.

Checked = tuple[Piece | Batch, bytes | None]
"""Some documents, and the same as they are to be stored, if that takes no decoding."""


def into_file(collection_named: Callable[[str], Stored], job: Import) -> None:
    """Call this within a transaction, which makes the import all or nothing."""
    targets = {name: collection_named(name) for name in job.targets.values()}
    for stored in targets.values():
        if job.drops:
            stored.drop()
        _insert_all(stored, [], None)  # An empty collection is kept too.
    for listed, partitions in job.read():
        name = job.targets[listed]
        job.counts[name] += _insert_all(targets[name], partitions, job.skipped)
    for listed, name in job.targets.items():
        if listed.options:
            job.notes.append(f"{listed.name} lost its options: {', '.join(listed.options)}")
        for index in indexes_of(listed):
            try:
                build_indexes(targets[name], [_without_due_expiry(targets[name], index, job)])
            except OperationFailure as error:
                if error.code == codes.INTERNAL_ERROR:  # The file is at fault, and not the index.
                    raise
                job.note_unbuilt(listed, index, error)


def _without_due_expiry(stored: Stored, index: Doc, job: Import) -> Doc:
    """A TTL index would empty an old dump as soon as it was read, so it then loses its expiry."""
    if not is_number(seconds := index.get("expireAfterSeconds")):
        return index
    cutoff = DatetimeMS(int((time.time() - float(seconds)) * 1000))
    due = {name: {"$lt": cutoff} for name in index["key"]}
    if not count_documents(LocalSource(stored), Query(due), 0, 1):
        return index
    job.notes.append(
        f"index {index['name']} of {stored.name} was built without expireAfterSeconds, "
        "which would delete documents now"
    )
    return {name: value for name, value in index.items() if name != "expireAfterSeconds"}


def _insert_all(stored: Stored, partitions: Iterable[Partition], skipped: Tally | None) -> int:
    """Return the number of documents. The first fault is the one raised."""
    with stored.changing() as writer, ThreadPoolExecutor(_PARTITIONS_AHEAD, "docstore") as threads:
        before = writer.table.count
        for partition, reading in _read_ahead(threads, map(encoded, partitions)):
            pieces = _if_sound(reading, bool(skipped)) or _checked(partition)
            with partition.locating_damage(), skipping(skipped):
                for piece, data in pieces:
                    if data is None or not _try_whole(writer, data):
                        _insert_each(writer, piece, skipped)
            writer.copy_columns()
        return writer.table.count - before


def _if_sound(reading: Future[list[Checked]] | None, skips: bool) -> list[Checked] | None:
    """None if it must be read again, to skip a fault or to find an earlier document at fault."""
    if reading is None or reading.exception():
        return None
    may_be_damaged = any(data is None for _, data in reading.result())
    return None if skips and may_be_damaged else reading.result()


def _read_ahead(
    threads: ThreadPoolExecutor, partitions: Iterable[BsonPartition]
) -> Iterator[tuple[BsonPartition, Future[list[Checked]] | None]]:
    waiting: deque[tuple[BsonPartition, Future[list[Checked]] | None]] = deque()
    try:
        for partition in partitions:
            own = partition.for_a_thread()
            waiting.append((partition, threads.submit(list, _checked(own)) if own else None))
            if len(waiting) > _PARTITIONS_AHEAD:
                yield waiting.popleft()
    except Exception:
        yield from waiting  # Their faults come before this one.
        raise
    yield from waiting


def _checked(partition: BsonPartition) -> Iterator[Checked]:
    for piece in partition.pieces(None):
        yield piece, storable(piece.data, piece.is_from_text) if isinstance(piece, Piece) else None


def _try_whole(writer: Writer, data: bytes) -> bool:
    bodies = with_ids_first(data)
    with suppress(WriteError):  # Inserting them one at a time will show which is at fault.
        writer.insert(id_keys(b"".join(bodies)), bodies)
        return True
    return False


def _insert_each(writer: Writer, piece: Piece | Batch, skipped: Tally | None) -> None:
    for batch in piece.batches(None):
        for index, document in enumerate(batch.documents):
            try:
                insert(writer, new_document(plain(document)))
            except (WriteError, BSONError, UnicodeError) as error:
                if skipped is None:
                    raise _refused(batch, index, error) from None
                fault = skipped.wants_faults and BadInput(str(batch.origin(index)), _cause(error))
                skipped.skip(fault or None)


def _cause(error: Exception) -> str:
    return cause_of(error) if isinstance(error, WriteError) else str(error)


def _refused(batch: Batch, index: int, error: Exception) -> BadInput:
    mend = "; --drop replaces the collection" if isinstance(error, DuplicateKeyError) else ""
    return BadInput(str(batch.origin(index)), f"{_cause(error)}. Nothing was imported{mend}")
