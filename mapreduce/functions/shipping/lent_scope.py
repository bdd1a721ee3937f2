"""`scope` entries, as globals of a job's functions."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import FunctionType, MethodType
from typing import Any

MODULES_LOCK = threading.RLock()
"""Held while a scope stands in the user's real modules, and while those are being copied."""


def python_functions(callables: Iterable[object]) -> Iterator[FunctionType]:
    """The plain functions behind partials, methods, decorators and callable objects."""
    for outer in callables:
        if isinstance(outer, partial):
            yield from python_functions([outer.func])
        elif isinstance(outer, MethodType):
            yield from python_functions([outer.__func__])
        elif isinstance(outer, FunctionType):
            yield outer
        elif callable(outer) and isinstance(call := type(outer).__call__, FunctionType):
            yield call
        if hasattr(outer, "__wrapped__"):
            yield from python_functions([outer.__wrapped__])


@contextmanager
def lent(scope: Mapping[str, Any], callables: Iterable[object]) -> Iterator[None]:
    """Put `scope` among the functions' real globals for a while."""
    if not scope:
        yield
        return
    with MODULES_LOCK:
        namespaces = [function.__globals__ for function in python_functions(callables)]
        hidden = [{name: names[name] for name in scope if name in names} for names in namespaces]
        try:
            for names in namespaces:
                names.update(scope)
            yield
        finally:
            for names, before in zip(namespaces, hidden, strict=True):
                for name in scope:
                    names.pop(name, None)
                names.update(before)
