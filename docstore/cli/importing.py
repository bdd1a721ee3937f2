"""`docstore import`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bson.errors import BSONError
from pymongo.errors import BulkWriteError, WriteError

from docstore import Database, ReadableCollection, connect, scan
from docstore.backends.embedded.writer import changing
from docstore.backends.files.finding import files_named
from docstore.backends.mongodb.failures import explained
from docstore.backends.seams import Selection
from docstore.cli.inputs import Flags, read_options
from docstore.cli.reporting import counted, say
from docstore.writes.inserts import insert, new_document
from mapreduce.errors import DUPLICATE_KEY, BadInput, refusal
from mapreduce.native import plain
from mapreduce.partitions import Batch
from mapreduce.settings import Settings


def import_files(flags: Flags) -> None:
    paths = defaultdict(list)
    for path in files_named(flags.files):
        paths[flags.collection or _name_of(path)].append(path)
    scans = {name: scan(*files, **read_options(flags)) for name, files in paths.items()}
    with connect(flags.db) as database:
        load = _into_file if isinstance(database, Database) else _into_server
        counts = load(database, scans, flags.drop)
    for name, count in counts.items():
        say(f"imported {counted(count, 'document')} into {name}")


def _name_of(path: Path) -> str:
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem


def _batches(files: ReadableCollection) -> Iterator[Batch]:
    with files.as_source.read(Selection(), None, Settings()) as partitions:
        for partition in partitions:
            yield from partition.batches(None)


def _into_file(
    database: Database, scans: dict[str, ReadableCollection], drop: bool
) -> dict[str, int]:
    """One transaction takes it all."""
    counts = dict.fromkeys(scans, 0)
    with database.transaction():
        for name, files in scans.items():
            if drop:
                database.drop_collection(name)
            with changing(database[name].as_target.store, name) as writer:
                for batch in _batches(files):
                    for index, document in enumerate(batch.documents):
                        try:
                            insert(writer, new_document(plain(document)))
                        except (WriteError, BSONError, UnicodeError) as error:
                            raise _refused(batch, index, error) from None
                    counts[name] += len(batch.documents)
    return counts


def _refused(batch: Batch, index: int, error: Exception) -> BadInput:
    cause = str(error).partition(", full error")[0]
    mend = "; --drop replaces the collection" if getattr(error, "code", 0) == DUPLICATE_KEY else ""
    return BadInput(str(batch.origin(index)), f"{cause}. Nothing was imported{mend}")


def _into_server(database: Any, scans: dict[str, ReadableCollection], drop: bool) -> dict[str, int]:
    """A server has no transaction that large, so the files are read through once beforehand."""
    counts = {
        name: sum(len(batch.documents) for batch in _batches(files))
        for name, files in scans.items()
    }
    for name, files in scans.items():
        with explained():
            if drop:
                database.drop_collection(name)
            done = 0
            for batch in filter(lambda batch: batch.documents, _batches(files)):
                try:
                    database[name].insert_many(map(plain, batch.documents))
                except BulkWriteError as error:
                    first = error.details["writeErrors"][0]
                    raise refusal(
                        f"{batch.origin(first['index'])}: {first['errmsg']}; the "
                        f"{counted(done + first['index'], 'document')} before it stay in {name}"
                    ) from None
                done += len(batch.documents)
    return counts
