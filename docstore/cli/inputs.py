"""From flags to the collection that a command reads."""

import re
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

from docstore.backends.files.names import files_named, listing, what_is_beside
from docstore.backends.mongodb.address import is_uri
from docstore.backends.mongodb.failures import explained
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
from docstore.language.values import Doc
from docstore.syntax import loose_json
from mapreduce.errors import refusal

Flags = SimpleNamespace
Opened = Database | ServerDatabase
"""What --db opens: a file, or a database on a server."""

_TYPED_COLUMN = re.compile(r"\s*(.+?)\s*[:=]\s*(\w+)\s*(?:,|$)")


def given(flags: Flags, *names: str) -> Doc:
    return {name: value for name in names if (value := getattr(flags, name)) is not None}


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


def refuse_overwriting(output: str | None, inputs: list[Path]) -> None:
    if output and Path(output).exists() and any(map(Path(output).samefile, inputs)):
        raise refusal(f"-o would overwrite {output}, which is also read; name another file")


def existing_database(where: str) -> Opened:
    if not is_uri(where) and not Path(where).expanduser().is_file():
        raise refusal(f"there is no database {where}; {what_is_beside(Path(where))}")
    return connect(where)


def existing_collection(database: Opened, name: str | None) -> Collection | ServerCollection:
    with explained():
        names = database.list_collection_names()
    if name is None or name not in names:
        users = (each for each in names if not each.startswith("docstore."))
        cause = "name a collection with -c" if name is None else f"there is no collection {name!r}"
        raise refusal(f"{cause}; {database.name} has {listing(users)}")
    return database[name]


def source_of(
    flags: Flags, closing: ExitStack
) -> tuple[ReadableCollection | ServerCollection, Opened | None]:
    """Open the collection to read, from files or from --db, and the database if one is named."""
    if flags.files:
        if flags.collection:
            raise refusal("give files or -c, not both; to store the results, use --out")
        refuse_overwriting(flags.output, files_named(flags.files))
        files = scan(*flags.files, **read_options(flags))
        return files, closing.enter_context(connect(flags.db)) if flags.db else None
    if not flags.db:
        raise refusal("name the input: some files, or --db DB -c NAME")
    if options := read_options(flags):
        raise refusal(f"--{next(iter(options)).replace('_', '-')} applies to files only")
    closing.enter_context(database := existing_database(flags.db))
    return existing_collection(database, flags.collection), database
