"""`docstore export`."""

from pathlib import Path

from docstore.backends.mongodb.address import is_uri
from docstore.backends.mongodb.dialects import EXACT
from docstore.cli.inputs import (
    Flags,
    existing_collection,
    existing_database,
    parsed,
    refuse_overwriting,
)
from docstore.cli.writers import writing
from docstore.server import ServerCollection


def export(flags: Flags) -> None:
    options = parsed(flags, "query", "sort")
    with existing_database(flags.db) as database:
        refuse_overwriting(flags.output, [] if is_uri(flags.db) else [Path(flags.db).expanduser()])
        collection = existing_collection(database, flags.collection)
        if type(collection) is ServerCollection:
            collection = collection.with_options(EXACT)
        sort = list(options.get("sort", {}).items()) or None
        with writing(flags.output, flags.format, exact=True) as write:
            write(collection.find(options.get("query"), sort=sort, limit=flags.limit or 0))
