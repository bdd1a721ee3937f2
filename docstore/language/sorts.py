"""Compile a sort to a function from a document to bytes that sort in the order asked for."""

import heapq
from collections.abc import Callable, Iterable
from typing import Final, NamedTuple

from docstore.language.paths import (
    NO_ELEMENT,
    combinations,
    descend,
    fields_of,
    split_strictly,
    value_at,
)
from docstore.language.values import MISSING, Array, Doc, truncated
from mapreduce.errors import codes, refusal
from mapreduce.native import key_bytes
from mapreduce.native.fields import Fields, union

_EMPTY_ARRAY: Final = bytes([15])  # An empty array sorts above MinKey and below null.
_LONGEST_HEAP: Final = 10_000
_INVERTED: Final = bytes(range(255, -1, -1))


class Sort(NamedTuple):
    key: Callable[[Doc], bytes]
    fields: Fields

    def candidates(self, documents: Iterable[Doc], limit: int | None) -> Iterable[Doc]:
        """Give every document that could be among the first `limit`, and perhaps others."""
        if limit is None or limit > _LONGEST_HEAP:
            return documents
        return heapq.nsmallest(limit, documents, key=self.key)


def compile_sort(spec: Doc) -> Sort:
    paths = [split_strictly(dotted) for dotted in spec]
    encoders = [_encoder(dotted, direction) for dotted, direction in spec.items()]
    columns = list(zip(paths, encoders, strict=True))

    def key(document: Doc) -> bytes:
        encoded = b""
        for path, encode in columns:
            value = descend(document, path)[0]
            if type(value) is list:
                return key_through_arrays(document)
            encoded += encode(value)
        return encoded

    def key_through_arrays(document: Doc) -> bytes:
        """A document sorts where the earliest of its elements would."""
        return min(
            b"".join([encode(value) for encode, value in zip(encoders, values, strict=True)])
            for values in combinations([descend(document, path) for path in paths])
        )

    return Sort(key, union({}, *map(fields_of, paths)))


def element_sorter(spec: object) -> Callable[[Array], Array]:
    """Sort an array by its elements, or by fields of theirs, which are compared whole."""
    if not isinstance(spec, dict):
        encode = _encoder("an array", spec)
        return lambda array: sorted(array, key=encode)
    if not spec:
        raise refusal("an array's sort names no field; use 1, -1 or {field: 1}")
    columns = [(split_strictly(name), _encoder(name, spec[name])) for name in spec]

    def key(element: object) -> bytes:
        source = element if isinstance(element, dict) else {}
        return b"".join([encode(value_at(source, path)) for path, encode in columns])

    return lambda array: sorted(array, key=key)


def _encoder(dotted: str, direction: object) -> Callable[[object], bytes]:
    if isinstance(direction, dict) and "$meta" in direction:
        raise refusal(f"$meta is not supported; sort {dotted!r} by 1 or -1")
    if (sign := truncated(direction)) not in (1, -1):
        raise refusal(
            f"sort {dotted!r} by 1 (ascending) or -1 (descending), not {direction!r}",
            codes.BAD_SORT_DIRECTION,
        )
    return ascending_key if sign == 1 else lambda value: ascending_key(value).translate(_INVERTED)


def ascending_key(value: object) -> bytes:
    return _EMPTY_ARRAY if value is NO_ELEMENT else key_bytes(None if value is MISSING else value)
