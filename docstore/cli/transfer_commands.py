"""`docstore import` and `docstore export`."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

from docstore.backends.files.patterns import snapshots_named
from docstore.backends.files.read_options import ReadOptions
from docstore.backends.mongodb.address import is_uri
from docstore.backends.mongodb.failures import explained
from docstore.cli.inputs import (
    Flags,
    Opened,
    database_among,
    existing_collection,
    existing_database,
    read_options,
    refuse_overwriting,
    refuse_read_options,
    selected,
    without_ours,
)
from docstore.cli.messages import counted, say
from docstore.cli.output_files import writing
from docstore.client import Database, connect
from docstore.execution.imports.contents import (
    Contents,
    Listed,
    contents_of_database,
    contents_of_files,
    views_in,
)
from docstore.execution.imports.into_file import into_file
from docstore.execution.imports.into_server import into_server
from docstore.execution.imports.plans import planned
from docstore.language.values import Doc
from mapreduce.errors import refusal
from mapreduce.job.skips import report_skips, tally_of_skips


def import_files(flags: Flags) -> None:
    with ExitStack() as opened, explained():
        contents, skipped = _contents(flags, opened), tally_of_skips(flags.on_error)
        job = planned(contents, flags.from_db, flags.collection, flags.drop, skipped)
        database: Opened = connect(flags.db)
        opened.enter_context(database)
        if isinstance(database, Database):
            with database.transaction():
                into_file(lambda name: database[name]._stored, job)
        else:
            into_server(database, job)
    for name in dict.fromkeys(job.targets.values()):
        say(f"imported {counted(job.counts[name], 'document')} into {name}")
    for note in job.notes:
        say(f"warning: {note}")
    report_skips(skipped, was_all=False)


def _contents(flags: Flags, opened: ExitStack) -> Contents:
    if (where := database_among(flags.files)) is None:
        if flags.collection is None and "-" in flags.files and flags.format != "archive":
            raise refusal("standard input has no name; give the collection's with -c")
        options = ReadOptions(**read_options(flags))
        snapshots = snapshots_named(flags.files, options.format)
        contents = contents_of_files(snapshots, options, flags.collection)
        if any(each.database for each in contents.collections):
            for folder in filter(os.path.isdir, flags.files):
                contents.collections.extend(views_in(Path(folder)))
        return contents
    refuse_read_options(flags)
    if os.path.realpath(where) == os.path.realpath(flags.db):
        raise refusal("a database cannot be imported into itself; to copy a collection, use $out")
    opened.enter_context(source := existing_database(where))
    return contents_of_database({x: source[x.name]._source for x in _collections_of(source)})


def _collections_of(database: Opened) -> list[Listed]:
    listed = []
    for name in without_ours(database.list_collection_names()):
        if not name.startswith(("system.views", "system.buckets.")):
            options: Doc = {} if isinstance(database, Database) else {**database[name].options()}
            for packing in "timeseries", "expireAfterSeconds":  # A server unpacks what it reads.
                options.pop(packing, None)
            indexes = [] if "viewOn" in options else list(map(dict, database[name].list_indexes()))
            listed.append(Listed(name, database.name, indexes, options))
    return listed


def export(flags: Flags) -> None:
    with existing_database(flags.db, flags.javascript) as database:
        refuse_overwriting(flags.output, [] if is_uri(flags.db) else [Path(flags.db).expanduser()])
        collection = existing_collection(database, flags.collection)
        with (
            closing(selected(collection, flags, {})) as documents,
            writing(flags.output, flags.format, exact=True) as write,
        ):
            write(documents)
