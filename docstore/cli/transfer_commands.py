"""`docstore import` and `docstore export`."""

import pickle
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from pymongo.cursor import Cursor
from pymongo.errors import BulkWriteError

from docstore.backends.files.contents import stem_of
from docstore.backends.files.patterns import snapshots_named
from docstore.backends.files.read_options import ReadOptions
from docstore.backends.files.source import FixedFiles
from docstore.backends.mongodb.address import is_uri
from docstore.backends.mongodb.dialects import EXACT
from docstore.backends.mongodb.failures import explained
from docstore.backends.seams import Selection
from docstore.cli.inputs import (
    Flags,
    existing_collection,
    existing_database,
    parsed,
    read_options,
    refuse_overwriting,
)
from docstore.cli.messages import counted, say
from docstore.cli.output_files import writing
from docstore.client import Database, ServerCollection, ServerDatabase, connect
from docstore.execution.writes.imports import import_partitions
from docstore.language.query import Query
from docstore.language.values import Doc
from mapreduce.data.partitions import Batch
from mapreduce.data.spool import Spool
from mapreduce.errors import BadInput, refusal
from mapreduce.native import plain

Scans = dict[str, FixedFiles]
"""The files to read, by the name of the collection that they go into."""


def import_files(flags: Flags) -> None:
    files = defaultdict(list)
    for snapshot in snapshots_named(flags.files, read_options(flags).get("format")):
        files[flags.collection or stem_of(snapshot.name)].append(snapshot)
    options = ReadOptions(**read_options(flags))
    scans = {name: FixedFiles(own, options) for name, own in files.items()}
    with connect(flags.db) as database:
        if isinstance(database, Database):
            counts = _into_file(database, scans, flags.drop)
        else:
            counts = _into_server(database, scans, flags.drop)
    for name, count in counts.items():
        say(f"imported {counted(count, 'document')} into {name}")


def _batches(files: FixedFiles) -> Iterator[Batch]:
    for partition in files.walk(Selection()):
        yield from partition.batches(None)


def _into_file(database: Database, scans: Scans, drop: bool) -> dict[str, int]:
    """Import all of the files in one transaction."""
    counts = dict.fromkeys(scans, 0)
    with database.transaction():
        for name, files in scans.items():
            if drop:
                database.drop_collection(name)
            counts[name] = import_partitions(database[name]._stored, files.walk(Selection()))
    return counts


def _into_server(database: ServerDatabase, scans: Scans, drop: bool) -> dict[str, int]:
    """Read every file before the first write, since a server cannot undo so large an import."""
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


def _place(files: FixedFiles, number: int) -> str:
    places = ((batch, at) for batch in _batches(files) for at in range(len(batch.documents)))
    with suppress(BadInput):  # The file may have changed since it was read.
        for batch, index in islice(places, number, None):
            return str(batch.origin(index))
    return f"document {number + 1:,}"


def export(flags: Flags) -> None:
    options = parsed(flags, "query", "sort")
    with existing_database(flags.db) as database:
        refuse_overwriting(flags.output, [] if is_uri(flags.db) else [Path(flags.db).expanduser()])
        collection = existing_collection(database, flags.collection)
        query, sort = options.get("query", {}), options.get("sort", {})
        limit = abs(flags.limit or 0)
        documents: Cursor[Doc] | Generator[Doc]
        if isinstance(collection, ServerCollection):
            exact = collection.with_options(EXACT)
            documents = exact.find(query, sort=list(sort.items()) or None, limit=limit)
        else:
            selection = Selection(Query(query), sort, limit or None)
            documents = collection._source.at_one_moment(selection, None)
        with closing(documents), writing(flags.output, flags.format, exact=True) as write:
            write(map(plain, documents))
