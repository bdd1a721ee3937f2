"""`docstore schema` and `docstore find`, which show what is there."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import PurePath
from typing import Final

from docstore.backends.files.patterns import snapshots_named
from docstore.backends.files.pipes import is_pipe
from docstore.backends.files.read_options import ReadOptions
from docstore.backends.mongodb.failures import explained
from docstore.cli.display import showing
from docstore.cli.inputs import (
    Flags,
    database_among,
    existing_database,
    given,
    parsed,
    read_options,
    selected,
    source_of,
    without_ours,
)
from docstore.cli.messages import counted, harmless
from docstore.execution.imports.contents import Listed, contents_of_files
from docstore.execution.schemas.reading import shape_of
from docstore.execution.schemas.shapes import EXAMPLES, Shape
from docstore.language.values import Doc
from docstore.syntax import loose_json
from docstore.syntax.cells import short_text_of
from mapreduce.executors.settings import SETTINGS

_CHARACTERS: Final = 24


def find(flags: Flags) -> None:
    _take_database(flags)
    fields = flags.projection or ""
    is_document = fields.lstrip().startswith("{")
    names = dict.fromkeys(filter(None, map(str.strip, fields.split(","))), 1)
    projection = loose_json.loads(fields, "--fields") if is_document else names
    with ExitStack() as opened, explained():
        source, _ = source_of(flags, opened)
        show = opened.enter_context(showing(flags))
        show(opened.enter_context(closing(selected(source, flags, projection))))


def schema(flags: Flags) -> None:
    _take_database(flags)
    with ExitStack() as opened, explained():
        if (collections := _collections(flags, opened)) is not None:
            opened.enter_context(showing(flags))(collections)
            return
        source, _ = source_of(flags, opened)
        show = flags.output and opened.enter_context(showing(flags))
        query = parsed(flags, "query").get("query")
        options = given(flags, "on_error", *SETTINGS)
        shape = shape_of(source._source, query, options, source._permit(options))
        if show:
            show(shape.rows())
        else:
            print(*map(harmless, _lines(shape)), sep="\n")


def _take_database(flags: Flags) -> None:
    """A database may be named where the files would be."""
    if not flags.db and (where := database_among(flags.files or [])):
        flags.db, flags.files = where, None


def _collections(flags: Flags, opened: ExitStack) -> list[Doc] | None:
    """Those of a database or of a dump, unless the flags come down to one."""
    if flags.collection or flags.query or not (flags.files or flags.db):
        return None
    if not flags.files:
        opened.enter_context(database := existing_database(flags.db))
        names = without_ours(database.list_collection_names())
        return [
            {"collection": x, "documents": database[x].estimated_document_count()} for x in names
        ]
    if any(map(is_pipe, flags.files)):
        return None
    options = ReadOptions(**read_options(flags))
    contents = contents_of_files(snapshots_named(flags.files, options.format), options, "")
    dumped = [each for each in contents.collections if each.database is not None]
    return list(map(_described, dumped)) if dumped[1:] else None


def _described(listed: Listed) -> Doc:
    indexes = [each.get("name") for each in listed.indexes]
    return {
        "database": PurePath(listed.database or "").name,
        "collection": listed.name,
        "indexes": indexes,
    }


def _lines(whole: Shape) -> Iterator[str]:
    rows = [
        (
            name,
            _share(shape.count, whole.count),
            _types(shape.types, shape.elements),
            _values(shape),
        )
        for name, shape in _branches(whole, "")
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield counted(whole.count, "document")
    for name, share, types, values in rows:
        yield f"{name:{widths[0]}}  {share:>{widths[1]}}  {types:{widths[2]}}  {values}".rstrip()


def _branches(outer: Shape, margin: str) -> Iterator[tuple[str, Shape]]:
    for number, (name, shape) in enumerate(outer.fields.items(), 1):
        is_last = number == len(outer.fields)
        yield f"{margin}{'└' if is_last else '├'}─ {_short(name)}", shape
        yield from _branches(shape, margin + ("   " if is_last else "│  "))


def _share(part: int, whole: int) -> str:
    """Rounding never hides that some documents have a field, or that some lack it."""
    if 100 * part < whole:
        return "<1%"
    return ">99%" if 99 * whole < 100 * part < 100 * whole else f"{part / whole:.0%}"


def _types(types: Counter[str], elements: Counter[str]) -> str:
    def described(name: str) -> str:
        held = " or ".join(each for each, _ in elements.most_common()) if name == "array" else ""
        share = f" {_share(types[name], types.total())}" if len(types) > 1 else ""
        return f"{name}{held and f' of {held}'}{share}"

    return ", ".join(described(name) for name, _ in types.most_common())


def _values(shape: Shape) -> str:
    """A range says more of numbers and dates, and examples say more of text."""
    if len(shape.examples) < 2 or any(isinstance(each, str | bool) for each in shape.extremes):
        return ", ".join(map(_short, shape.examples)) + ", …" * (len(shape.examples) == EXAMPLES)
    return " to ".join(map(_short, shape.extremes))


def _short(value: object) -> str:
    return " ".join(short_text_of(value, _CHARACTERS).splitlines()) or '""'
