"""Insert all that some files hold. Threads read and check it, while the caller's thread writes."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Final

from bson.errors import BSONError
from pymongo.errors import DuplicateKeyError, WriteError

from docstore.execution.writes.changes import insert, new_document
from docstore.store.id_keys import id_keys
from docstore.store.storable import storable, with_ids_first
from docstore.store.stored_collection import Stored
from docstore.store.writer import Writer
from mapreduce.data.partitions import Batch, BsonPartition, Partition, Piece, encoded
from mapreduce.errors import BadInput
from mapreduce.native import plain

_PARTITIONS_AHEAD: Final = 4  # Reading is quicker than writing, so more would only take memory.

Checked = tuple[Piece | Batch, bytes | None]
"""Some documents, and the same as they are to be stored, if that takes no decoding."""


def import_partitions(stored: Stored, partitions: Iterable[Partition]) -> int:
    """Insert every document or none, and return their number. The first fault is the one raised."""
    with stored.changing() as writer, ThreadPoolExecutor(_PARTITIONS_AHEAD, "docstore") as threads:
        before = writer.table.count
        for partition, reading in _read_ahead(threads, map(encoded, partitions)):
            # After a failure it is read again, since an earlier document may be at fault too.
            pieces = (
                reading.result() if reading and not reading.exception() else _checked(partition)
            )
            with partition.locating_damage():
                for piece, data in pieces:
                    if data is None or not _try_whole(writer, data):
                        _insert_each(writer, piece)
            writer.copy_columns()
        return writer.table.count - before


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


def _insert_each(writer: Writer, piece: Piece | Batch) -> None:
    for batch in piece.batches(None):
        for index, document in enumerate(batch.documents):
            try:
                insert(writer, new_document(plain(document)))
            except (WriteError, BSONError, UnicodeError) as error:
                raise _refused(batch, index, error) from None


def _refused(batch: Batch, index: int, error: Exception) -> BadInput:
    cause = str(error).partition(", full error")[0]
    mend = "; --drop replaces the collection" if isinstance(error, DuplicateKeyError) else ""
    return BadInput(str(batch.origin(index)), f"{cause}. Nothing was imported{mend}")
