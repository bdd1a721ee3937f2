"""Dotted paths, and the three ways in which MongoDB follows one through arrays.

A filter asks whether any value on a path passes (`locate`), `distinct` wants them all (`gather`),
and a sort follows several paths in step (`combinations`). They differ on nested arrays, missing
fields and numeric parts, so none can stand in for another.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, Final

from docstore.language.values import MISSING, Array, Doc, Predicate
from mapreduce.errors import codes, refusal
from mapreduce.native.fields import Fields, along

Path = tuple[str, ...]
Stop = tuple[Any, Path]
"""Where a descent ended: a value, and what is left of the path if that value is an array."""

MAX_PARTS: Final = 200
NO_INDEX: Final = -1
"""What `locate` gives for a match that no search of an array led to."""

NO_ELEMENT: Final = object()
"""What `combinations` gives for a path that ends at an empty array."""

DBREF_FIELDS: Final = ("$ref", "$id", "$db")

get: Final = dict.get
"""Quicker than `document.get`, which goes through `Document`'s attribute hook."""


def split(dotted: str) -> Path:
    path = tuple(dotted.split("."))
    if len(path) > MAX_PARTS:
        raise refusal(
            f"the path {dotted[:40]!r}... has over {MAX_PARTS} parts; shorten it", codes.OVERFLOW
        )
    return path


def split_strictly(dotted: str) -> Path:
    """Split a path of a sort or a projection, where names that a filter allows are refused."""
    path = split(dotted)
    if "" in path:
        raise refusal(
            f"the path {dotted!r} has an empty part; name a field in each", codes.EMPTY_PATH_PART
        )
    if any(part.startswith("$") and part not in DBREF_FIELDS for part in path):
        raise refusal(
            f"a field name in the path {dotted!r} starts with $; remove the $", codes.DOLLAR_IN_PATH
        )
    return path


def fields_of(path: Path) -> Fields:
    """Give the fields to decode for a path: all those below a part that may be an array index."""
    return along([path[0], *takewhile(lambda part: not part.isdigit(), path[1:])])


def descend(value: object, path: Path) -> Stop:
    """Follow a path through embedded documents, to its end or to the first array."""
    for depth, part in enumerate(path):
        if not isinstance(value, dict):
            return (value, path[depth:]) if type(value) is list else (MISSING, ())
        value = get(value, part, MISSING)
    return value, ()


def element_at(array: Array, part: str) -> object:
    index = index_in(part)
    return array[index] if 0 <= index < len(array) else MISSING


def index_in(part: str) -> int:
    """Give the index that a part such as "0" spells. For any other, such as "00", give -1."""
    is_index = part.isascii() and part.isdigit() and len(part) < 10 and str(int(part)) == part
    return int(part) if is_index else NO_INDEX


def value_at(value: object, path: Path) -> object:
    """Follow a path to one value, entering an array only by an index."""
    for part in path:
        if type(value) is list:
            value = element_at(value, part)
        else:
            value = get(value, part, MISSING) if isinstance(value, dict) else MISSING
    return value


def replaced(document: object, path: Path, value: object) -> Doc:
    """A copy with `value` on the path, or without the field if it is missing."""
    copy = dict(document) if isinstance(document, dict) else {}
    if len(path) > 1:
        copy[path[0]] = replaced(copy.get(path[0]), path[1:], value)
    elif value is MISSING:
        copy.pop(path[0], None)
    else:
        copy[path[0]] = value
    return copy


def locate(start: object, path: Path, test: Predicate, elements: bool) -> int | None:
    """Find the first value on a path that passes, and give its index in the outermost array.

    None means that no value passes. With `elements`, an array at the end of the path offers its
    elements as well as itself.
    """
    value, rest = descend(start, path)
    if rest:
        return _locate_within(value, rest, test, elements)
    if elements and type(value) is list:
        for index, element in enumerate(value):
            if test(element):
                return index
    return NO_INDEX if test(value) else None


def _locate_within(array: Array, path: Path, test: Predicate, elements: bool) -> int | None:
    name, rest, numeric = path[0], path[1:], path[0].isdigit()
    for index, element in enumerate(array):
        if isinstance(element, dict):
            value = get(element, name, MISSING)
            if rest or type(value) is list:
                if locate(value, rest, test, elements) is not None:
                    return index
            elif test(value):  # This is the usual case, so it is tested without calling `locate`.
                return index
        if numeric and name == str(index):
            if not rest and test(element):
                return NO_INDEX
            nested = rest and isinstance(element, dict | list)
            if nested and (found := locate(element, rest, test, elements)) is not None:
                return found
    return None


def compared_values(document: object, path: Path, missing: object = None) -> Array:
    """Every value that a filter on this path would compare with, a missing one as null."""
    found: Array = []

    def note(value: object) -> bool:
        found.append(missing if value is MISSING else value)
        return False

    locate(document, path, note, elements=True)
    return found


def gather(start: object, path: Path) -> Iterator[object]:
    """Yield the values on a path, and the elements of an array at its end."""
    value, rest = descend(start, path)
    if rest and rest[0].isdigit():
        yield from gather(element_at(value, rest[0]), rest[1:])
    elif rest:
        for element in value:
            if isinstance(element, dict):
                yield from gather(element, rest)
    elif type(value) is list:
        yield from value
    elif value is not MISSING:
        yield value


def combinations(stops: Sequence[Stop]) -> Iterator[Array]:
    """Yield a value for each path, for each element of the one array that the paths run through."""
    arrays = [value for value, rest in stops if type(value) is list]
    if not arrays:
        yield [value[0] if type(value) is tuple else value for value, _ in stops]
        return
    array = arrays[0]
    if any(other is not array for other in arrays):
        raise refusal("cannot sort by two parallel arrays; sort by one of them")
    for element in array or [NO_ELEMENT]:
        yield from combinations(
            [_enter(array, element, stop[1]) if stop[0] is array else stop for stop in stops]
        )


def _enter(array: Array, element: object, path: Path) -> Stop:
    """Take one path into one element. A final value is boxed, as it may be an array itself."""
    if not path:
        return (element,), ()
    indexed = element_at(array, path[0])
    if indexed is MISSING:
        return descend(element, path) if isinstance(element, dict) else (MISSING, ())
    if isinstance(element, dict) and path[0] in element:
        raise refusal(
            f"{path[0]!r} is both an array index and a field in that array; rename the field",
            codes.AMBIGUOUS_ARRAY_INDEX,
        )
    if len(path) == 1 and indexed:
        return (indexed,), ()
    return descend(indexed, path[1:])
