from typing import Any

from mapreduce.pickling import ValuePickler

def read_values(data: bytes, pickler: ValuePickler) -> list[Any]: ...
