"""A document as a row of a table, and a value as the text of a cell."""

from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from itertools import accumulate

from bson import Decimal128, ObjectId

from docstore.syntax import extended_json
from mapreduce.native import Document


def flattened(document: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in dict(document).items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def nesting(names: Collection[str]) -> Callable[[Document], Document]:
    """Make the function that undoes `flattened` for rows with these columns.

    A name keeps its dots if a part of it is empty, or if another column stands on its path.
    """

    def path_of(name: str) -> list[str]:
        parts = name.split(".")
        parents = accumulate(parts[:-1], "{}.{}".format)
        return parts if all(parts) and taken.isdisjoint(parents) else [name]

    def nested(row: Document) -> Document:
        document = Document()
        for name in row:
            *parents, last = paths[name]
            inner = document
            for part in parents:
                inner = inner.setdefault(part, Document())
            inner[last] = row[name]
        return document

    taken = set(names)
    paths = {name: path_of(name) for name in names}
    return nested if any(path[1:] for path in paths.values()) else lambda row: row


def text_of(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ")
    is_plain = isinstance(value, str | ObjectId | Decimal128 | Decimal)
    return str(value) if is_plain else extended_json.dumps(value)


def short_text_of(value: object, characters: int) -> str:
    """For a person to read."""
    text = f"{value:.10g}" if isinstance(value, float) else text_of(value)
    return text[:characters] + "…" * (len(text) > characters)
