from collections.abc import Callable, Iterable
from typing import Any, Self

from mapreduce.data.pickling import ValuePickler
from mapreduce.shuffle.spooled_values import SpooledValues

class Groups:
    def __init__(
        self,
        runs: Iterable[Iterable[bytes]],
        low: bytes,
        high: bytes | None,
        capacity: int,
        pickler: ValuePickler,
        spool: Callable[[Iterable[tuple[bytes, int]]], SpooledValues] | None,
    ) -> None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> tuple[Any, list[Any] | SpooledValues]: ...
