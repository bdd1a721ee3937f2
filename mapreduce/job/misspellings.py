"""Notice a field that map reads and that no document has, and guess what was meant."""

import difflib
from collections.abc import Iterable, Iterator, Mapping

from mapreduce.data.partitions import Batch, Piece
from mapreduce.native import has_path
from mapreduce.native.fields import EACH, Fields

Path = tuple[str, ...]


class MissingFieldWarning(UserWarning):
    """A map, a query or a pipeline names a field or a collection that is not there."""


def paths_in(fields: Fields, above: Path = ()) -> Iterator[Path]:
    for name, inner in (fields or {}).items():
        if name == EACH:
            yield from paths_in(inner, above)
        else:
            yield (path := (*above, name))
            yield from paths_in(inner, path)


def is_in(piece: Piece | Batch, path: Path) -> bool:
    if isinstance(piece, Piece):
        return has_path(piece.data, path)
    return is_present(path, piece.documents)


def is_present(path: Path, documents: Iterable[Mapping[str, object]]) -> bool:
    """A name after a value that is no document, as in `this.date.year`, is not a field at all."""
    if len(path) == 1:
        return any(path[0] in document for document in documents)
    return any(not isinstance(each, dict) or path[-1] in each for each in _at(path[:-1], documents))


def unnested(values: Iterable[object]) -> Iterator[object]:
    """The values, with each array replaced by its elements, at any depth."""
    for value in values:
        if isinstance(value, list):
            yield from unnested(value)
        else:
            yield value


def _at(path: Path, values: Iterable[object]) -> Iterator[object]:
    """The values on a path, but for nulls. A value that is no document ends the path early."""
    for value in unnested(values):
        if path and isinstance(value, dict):
            if path[0] in value:
                yield from _at(path[1:], [value[path[0]]])
        elif value is not None:
            yield value


def absent(fields: Fields, present: set[Path]) -> list[Path]:
    """The paths not present, without those that lie below another such."""
    missing = (each for each in dict.fromkeys(paths_in(fields)) if each not in present)
    return [each for each in missing if len(each) == 1 or each[:-1] in present]


def nearest(path: Path, examples: Iterable[object]) -> str | None:
    parents = (each for each in _at(path[:-1], examples) if isinstance(each, dict))
    return nearest_name(path[-1], (name for parent in parents for name in parent))


def nearest_name(name: str, known: Iterable[str]) -> str | None:
    names = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower(), names, n=1)
    return names[close[0]] if close else None


def hints(fields: Fields, document: dict[str, object]) -> Iterator[str]:
    """For an error message: the fields that this document lacks, but nearly has."""
    present = {path for path in paths_in(fields) if is_present(path, [document])}
    for path in absent(fields, present):
        if guess := nearest(path, [document]):
            yield f"it has no field {'.'.join(path)!r}: did you mean {guess!r}?"
