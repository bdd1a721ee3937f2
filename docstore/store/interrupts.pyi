from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")

def contextmanager(
    function: Callable[_P, Iterator[_T]],
) -> Callable[_P, AbstractContextManager[_T, None]]: ...
