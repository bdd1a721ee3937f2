"""Fill an index, and keep it in step with its collection's documents."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from docstore.store.indexes import Index, encoded
from docstore.store.table import RowChange, Table
from mapreduce.native import read_bson


def build_index(table: Table, index: Index) -> None:
    def rows() -> Iterator[tuple[bytes, int]]:
        nonlocal index
        for position, body in bodies:
            [document] = read_bson(body, index.fields)
            index = index.having_seen(document)
            yield from ((key, position) for key in index.entries(document))

    (entries := table.entries(index)).create()
    query = f"SELECT position, body FROM documents_{table.id}"
    with closing(table.connection.execute(query)) as bodies:
        entries.add(rows())
    if index.spec.get("unique") and (repeat := entries.repeated()):
        [document] = read_bson(table.body(repeat[1]))
        raise index.duplicate(table.name, index.entries(document)[repeat[0]])
    table.definitions = encoded([*table.indexes, index])


def remove_index(table: Table, index: Index) -> None:
    table.entries(index).drop()
    table.definitions = encoded([each for each in table.indexes if each.number != index.number])


def observe(index: Index, table: Table, changes: Sequence[RowChange]) -> Callable[[], None]:
    """Check `changes` against the index, and return a function that updates its entries."""
    removed: list[tuple[bytes, int]] = []
    added: list[tuple[bytes, int]] = []
    seen, claimed = index, set[bytes]()
    for position, old, new in changes:
        before, after = read_bson(old, index.fields), read_bson(new, index.fields)
        had, has = (index.entries(each[0]) if each else {} for each in (before, after))
        gained = has.keys() - had.keys()
        for key in gained if index.spec.get("unique") else ():
            if key in claimed or table.get(key, index):
                raise index.duplicate(table.name, has[key])
            claimed.add(key)
        removed += [(key, position) for key in had.keys() - has.keys()]
        added += [(key, position) for key in gained]
        seen = seen.having_seen(after[0]) if after else seen

    def file_entries() -> None:
        if removed:
            table.entries(index).remove(removed)
        if added:
            table.entries(index).add(added)
        if seen is not index:
            indexes = [seen if each.number == seen.number else each for each in table.indexes]
            table.definitions = encoded(indexes)

    return file_entries
