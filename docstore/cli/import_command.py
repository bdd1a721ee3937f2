"""`docstore import`."""

import pickle
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from bson.errors import BSONError
from pymongo.errors import BulkWriteError, WriteError

from docstore import Database, ReadableCollection, connect
from docstore.backends.files.contents import ReadOptions
from docstore.backends.files.names import files_named
from docstore.backends.files.snapshots import snapshots_of
from docstore.backends.files.source import FixedFiles
from docstore.backends.mongodb.failures import explained
from docstore.backends.seams import Selection
from docstore.cli.inputs import Flags, read_options
from docstore.cli.messages import counted, say
from docstore.execution.writes.changes import insert, new_document
from mapreduce.data.partitions import Batch
from mapreduce.data.spool import Spool
from mapreduce.errors import BadInput, codes, refusal
from mapreduce.executors.settings import Settings
from mapreduce.native import plain


def import_files(flags: Flags) -> None:
    files = defaultdict(list)
    for snapshot in snapshots_of(files_named(flags.files), Path.cwd()):
        files[flags.collection or _name_of(snapshot.path)].append(snapshot)
    options = ReadOptions(**read_options(flags))
    scans = {name: ReadableCollection(FixedFiles(own, options)) for name, own in files.items()}
    with connect(flags.db) as database:
        load = _into_file if isinstance(database, Database) else _into_server
        counts = load(database, scans, flags.drop)
    for name, count in counts.items():
        say(f"imported {counted(count, 'document')} into {name}")


def _name_of(path: Path) -> str:
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem


def _batches(files: ReadableCollection) -> Iterator[Batch]:
    with files._source.read(Selection(), None, Settings()) as partitions:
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
            with database[name]._stored.changing() as writer:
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
    mend = (
        "; --drop replaces the collection"
        if getattr(error, "code", 0) == codes.DUPLICATE_KEY
        else ""
    )
    return BadInput(str(batch.origin(index)), f"{cause}. Nothing was imported{mend}")


def _into_server(database: Any, scans: dict[str, ReadableCollection], drop: bool) -> dict[str, int]:
    """A server has no transaction that large, so it gets nothing until every file has been read."""
    spools = {
        name: Spool(pickle.dumps(plain(batch.documents)) for batch in _batches(files))
        for name, files in scans.items()
    }
    counts = dict.fromkeys(scans, 0)
    for name, spool in spools.items():
        with explained():
            if drop:
                database.drop_collection(name)
            for documents in filter(None, map(pickle.loads, spool)):
                try:
                    database[name].insert_many(documents)
                except BulkWriteError as error:
                    first = error.details["writeErrors"][0]
                    done = counts[name] + first["index"]
                    raise refusal(
                        f"{_place(scans[name], done)}: {first['errmsg']}; the "
                        f"{counted(done, 'document')} before it stay in {name}"
                    ) from None
                counts[name] += len(documents)
    return counts


def _place(files: ReadableCollection, number: int) -> str:
    places = ((batch, at) for batch in _batches(files) for at in range(len(batch.documents)))
    with suppress(BadInput):  # The file has changed since.
        for batch, index in islice(places, number, None):
            return str(batch.origin(index))
    return f"document {number + 1:,}"
