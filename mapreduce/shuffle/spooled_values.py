"""The values of a key that has more of them than fit in memory."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NoReturn

from mapreduce.data.pickling import ValuePickler
from mapreduce.native import read_values
from mapreduce.shuffle.runs import Scratch


class SpooledValues:
    """Has a length, and can be read once. It stands where a list would."""

    def __init__(
        self, scratch: Scratch, pickler: ValuePickler, blocks: Iterable[tuple[bytes, int]]
    ) -> None:
        self._pickler = pickler
        self._count = 0
        self._was_read = False
        self._run = scratch.store(self._counted(blocks))

    def _counted(self, blocks: Iterable[tuple[bytes, int]]) -> Iterator[bytes]:
        for block, count in blocks:
            self._count += count
            yield block

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        if self._was_read:
            raise self.misuse("be read twice")
        self._was_read = True
        return chain.from_iterable(read_values(block, self._pickler) for block in self._run)

    def __getitem__(self, index: object) -> NoReturn:
        raise self.misuse("be indexed")

    def __getattr__(self, name: str) -> NoReturn:
        if not hasattr(list, name):
            raise AttributeError(name)
        raise self.misuse(f"be used as a list ({name})")

    def __reduce__(self) -> NoReturn:
        raise self.misuse("be a result")

    def misuse(self, use: str) -> TypeError:
        return TypeError(
            f"this key's {self._count:,} values do not fit in memory, so they cannot {use}; "
            "loop over them once, raise memory=, or shrink them early with combine="
        )
