from collections.abc import Iterable, Iterator
from typing import Any

from mapreduce.data.pickling import ValuePickler

def read_values(data: bytes, pickler: ValuePickler, plain: bool = False) -> list[Any]: ...
def write_values(values: Iterable[Any], pickler: ValuePickler, size: int) -> Iterator[bytes]: ...
