"""`docstore export`."""

from contextlib import closing
from pathlib import Path

from docstore.backends.mongodb.address import is_uri
from docstore.backends.mongodb.dialects import EXACT
from docstore.backends.seams import Selection
from docstore.cli.inputs import (
    Flags,
    existing_collection,
    existing_database,
    parsed,
    refuse_overwriting,
)
from docstore.cli.output_files import writing
from docstore.client.adapter import ServerCollection
from docstore.language.query import Query
from mapreduce.native import plain


def export(flags: Flags) -> None:
    options = parsed(flags, "query", "sort")
    with existing_database(flags.db) as database:
        refuse_overwriting(flags.output, [] if is_uri(flags.db) else [Path(flags.db).expanduser()])
        collection = existing_collection(database, flags.collection)
        query, sort = options.get("query", {}), options.get("sort", {})
        limit = abs(flags.limit or 0)
        if type(collection) is ServerCollection:
            exact = collection.with_options(EXACT)
            documents = exact.find(query, sort=list(sort.items()) or None, limit=limit)
        else:
            selection = Selection(Query(query), sort, limit or None)
            documents = collection._source.at_one_moment(selection, None)
        with closing(documents), writing(flags.output, flags.format, exact=True) as write:
            write(map(plain, documents))
