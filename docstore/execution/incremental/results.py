"""Write a refresh's results into the collection that holds them."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Final

from docstore.store.id_keys import id_keys
from docstore.store.indexes import ID_INDEX
from docstore.store.job_state import Emitted
from docstore.store.writer import Writer
from mapreduce.native import split_bson

_MOST_MOVED: Final = 1000


@dataclass
class Results:
    writer: Writer
    note: Callable[[bytes, bytes], None] = lambda old, new: None
    """Is told of each result that changes. Either document may be empty, for none."""

    def fill(self, blocks: Iterable[bytes]) -> None:
        for block in blocks:
            self.writer.insert(id_keys(block), split_bson(block))

    def update(self, emitted: Emitted, blocks: Iterable[bytes]) -> None:
        table, first_new = self.writer.table, None
        # Two results may swap their values, which a unique index would refuse halfway.
        is_unique = any(each.spec.get("unique") for each in table.indexes)
        for key in emitted.touched() if is_unique else emitted.emptied():
            if row := table.get(key):
                self.note(row[1], b"")
                self.writer.delete(*row)
        for block in blocks:
            for key, body in zip(id_keys(block), split_bson(block), strict=True):
                position, old = table.get(key) or (0, b"")
                if body == old:
                    continue
                self.note(old, body)
                if old:
                    self.writer.replace(position, old, body)
                else:
                    self.writer.insert([key], [body])
                    first_new = first_new or key
        if first_new:
            self._restore_order(first_new)

    def _restore_order(self, key: bytes) -> None:
        """A fresh run stores results in key order. Keep that, if few must move behind a new one."""
        table = self.writer.table
        with closing(table.entries(ID_INDEX).in_key_order([(key, b"\xff")], False)) as following:
            positions = list(islice(following, _MOST_MOVED + 1))
        if len(positions) <= _MOST_MOVED and positions != sorted(positions):
            bodies = list(map(table.body, positions))
            for position, body in zip(positions, bodies, strict=True):
                self.writer.delete(position, body)
            self.writer.insert(id_keys(b"".join(bodies)), bodies)
