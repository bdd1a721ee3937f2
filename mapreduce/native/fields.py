"""Which fields of a document to decode."""

from collections.abc import Sequence
from typing import TypeAlias

Fields: TypeAlias = "dict[str, Fields] | None"
"""A tree of names, where None means everything from there down.

A subtree applies to an embedded document, and to the documents in an array. It never drops an
element of an array, or a value of another type.
"""

EACH = "\0each"
"""In place of a name, the elements of an array. A document in its place is kept whole."""


def along(path: Sequence[str], below: Fields = None) -> Fields:
    """The one field at `path`."""
    return {path[0]: along(path[1:], below)} if path else below


def union(*trees: Fields) -> Fields:
    merged: dict[str, Fields] = {}
    for tree in trees:
        if tree is None:
            return None
        for name, inner in tree.items():
            merged[name] = union(merged[name], inner) if name in merged else inner
    return merged
