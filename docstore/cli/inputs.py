"""From flags to the collection that a command reads."""

import re
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

from docstore.backends.files.databases import database_files
from docstore.backends.files.names import files_named, listing, what_is_beside
from docstore.backends.mongodb.address import is_uri
from docstore.backends.mongodb.dialects import EXACT
from docstore.backends.mongodb.failures import explained
from docstore.backends.seams import Selection
from docstore.cli.flags import READING
from docstore.client import (
    Collection,
    Database,
    ReadableCollection,
    ServerCollection,
    ServerDatabase,
    connect,
    scan,
)
from docstore.execution.arguments import granted, projection_specification
from docstore.language.projections import compile_projection
from docstore.language.query import Query
from docstore.language.values import Doc
from docstore.syntax import loose_json
from mapreduce.errors import refusal
from mapreduce.native import plain

Flags = SimpleNamespace
Opened = Database | ServerDatabase
"""What --db opens: a file, or a database on a server."""

_TYPED_COLUMN = re.compile(r"\s*(.+?)\s*[:=]\s*(\w+)\s*(?:,|$)")


def given(flags: Flags, *names: str) -> Doc:
    return {name: value for name in names if (value := getattr(flags, name)) is not None}


def flag_of(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def parsed(flags: Flags, *names: str) -> Doc:
    """The flags that were given, each read as a document."""
    found = {}
    for name, text in given(flags, *names).items():
        found[name] = loose_json.loads(text, f"--{name}")
        if not isinstance(found[name], dict):
            raise refusal(f"--{name} takes a document, such as '{{price: 1}}'")
    return found


def read_options(flags: Flags) -> Doc:
    options = given(flags, *(str(each.name) for each in READING))
    if flags.delimiter is not None:
        options["delimiter"] = "\t" if flags.delimiter in ("tab", "\\t") else flags.delimiter
    if flags.fields:
        options["fields"] = flags.fields.split(",")
    if flags.types:
        text = ",".join(flags.types)
        if _TYPED_COLUMN.sub("", text):
            raise refusal("--types takes columns with their types, such as zip:text,price:float")
        options["types"] = dict(_TYPED_COLUMN.findall(text))
    return options


def refuse_read_options(flags: Flags) -> None:
    if options := read_options(flags):
        raise refusal(f"{flag_of(next(iter(options)))} applies to files only")


def database_among(files: list[str]) -> str | None:
    """The database that stands where a command takes files, if one does."""
    for name in files:
        is_a_server = name.lstrip().lower().startswith("mongo") and is_uri(name)
        if is_a_server or (not files[1:] and database_files([Path(name).expanduser()])):
            if files[1:]:
                raise refusal("a database is read by itself; name no file with it")
            return name
    return None


def refuse_overwriting(output: str | None, inputs: list[Path]) -> None:
    if output and Path(output).exists() and any(map(Path(output).samefile, inputs)):
        raise refusal(f"-o would overwrite {output}, which is also read; name another file")


def existing_database(where: str, javascript: bool = False) -> Opened:
    if not is_uri(where) and not Path(where).expanduser().is_file():
        raise refusal(f"there is no database {where}; {what_is_beside(Path(where))}")
    return connect(where, javascript=javascript)


def without_ours(names: list[str]) -> list[str]:
    """Leave out the collections in which jobs keep their own records on a server."""
    return sorted(each for each in names if not each.startswith("docstore."))


def existing_collection(database: Opened, name: str | None) -> Collection | ServerCollection:
    with explained():
        names = database.list_collection_names()
    if name is None or name not in names:
        cause = "name a collection with -c" if name is None else f"there is no collection {name!r}"
        raise refusal(f"{cause}; {database.name} has {listing(without_ours(names))}")
    return database[name]


def source_of(
    flags: Flags, opened: ExitStack
) -> tuple[ReadableCollection | ServerCollection, Opened | None]:
    """Open the collection to read, from files or from --db, and the database if one is named."""
    if flags.files:
        refuse_overwriting(flags.output, files_named(flags.files))
        files = scan(
            *flags.files,
            collection=flags.collection,
            javascript=flags.javascript,
            **read_options(flags),
        )
        return files, opened.enter_context(connect(flags.db)) if flags.db else None
    if not flags.db:
        raise refusal("name the input: some files, or --db DB -c NAME")
    refuse_read_options(flags)
    opened.enter_context(database := existing_database(flags.db, flags.javascript))
    return existing_collection(database, flags.collection), database


def selected(
    collection: ReadableCollection | ServerCollection, flags: Flags, projection: Doc
) -> Generator[Doc]:
    """The documents that `--query`, `--sort` and `--limit` choose, as they stand at one moment."""
    options, limit = parsed(flags, "query", "sort"), abs(flags.limit or 0)
    query, sort = options.get("query", {}), options.get("sort", {})
    if isinstance(collection, ServerCollection):
        exact, order = collection.with_options(EXACT), list(sort.items()) or None
        with exact.find(query, projection or None, sort=order, limit=limit) as cursor:
            yield from cursor
        return
    parsed_query = Query(query, granted(collection._permit()))
    selection = Selection(parsed_query, sort, limit or None)
    shaping = projection and compile_projection(projection_specification(projection), parsed_query)
    fields = shaping.fields if shaping else None
    with closing(collection._source.at_one_moment(selection, fields)) as documents:
        yield from map(plain, map(shaping.apply, documents) if shaping else documents)
