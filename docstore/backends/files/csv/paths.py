"""What a column's name says of where its cells go: `ship.city`, `sizes[0]` or `lines[0].sku`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from mapreduce.native import Document

Path = tuple[str | int, ...]
"""A field's name, and then names of fields and indexes of elements."""

_LONGEST = 19
_INDEXED = re.compile(r"([^\[\]]*[^\[\] ])((?:\[(?:0|[1-9][0-9]{0,5})\])+)")


@lru_cache(maxsize=32)
def paths_of(names: tuple[str, ...]) -> list[Path]:
    """A name whose path would clash with another column's is a field as it stands."""
    paths = list(map(_path, names))
    steps: defaultdict[Path, set[str | int]] = defaultdict(set)
    for path in paths:
        for level in range(1, len(path)):
            steps[path[:level]].add(path[level])
    # Indexes run from 0 with none left out, so `population[2020]` is no array.
    unfit = set(paths) | {
        parent
        for parent, taken in steps.items()
        if taken != set(range(len(taken))) and any(isinstance(step, int) for step in taken)
    }
    return [
        (name,) if any(path[:level] in unfit for level in range(1, len(path))) else path
        for name, path in zip(names, paths, strict=True)
    ]


def _path(name: str) -> Path:
    """A name with a space, such as `No. of items`, is no path unless it has an index."""
    steps: list[str | int] = []
    for part in name.split("."):
        if indexed := _INDEXED.fullmatch(part):
            steps += [indexed[1], *map(int, indexed[2][1:-1].split("]["))]
        else:
            steps.append(part)
    is_path = "" not in steps and (" " not in name or has_index(steps))
    return tuple(steps) if is_path and len(steps) <= _LONGEST else (name,)


def has_index(path: Sequence[str | int]) -> bool:
    return any(isinstance(step, int) for step in path)


def put(document: Document, path: Path, value: object) -> None:
    """An element keeps its index, so an empty cell before it is null."""
    holder: Any = document
    for step, following in zip(path, [*path[1:], None], strict=True):
        if isinstance(step, int):
            holder += [None] * (step + 1 - len(holder))
        if following is None:
            holder[step] = value
        elif (holder[step] if isinstance(step, int) else holder.get(step)) is None:
            holder[step] = [] if isinstance(following, int) else Document()
        holder = holder[step]
