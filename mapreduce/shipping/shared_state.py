"""Catch a job that changes what its functions share. Each worker would see only its own copy."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from numbers import Number
from random import Random
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from mapreduce.native import fingerprint
from mapreduce.shipping.copying import Copied
from mapreduce.shipping.reducers import own_generator

Variable = tuple[str, Callable[[], Any]]


class SharedState:
    def __init__(self, copied: Copied, callables: Iterable[object]) -> None:
        self._variables = _variables(copied, callables)
        self._fingerprints = [_fingerprint(read()) for _, read in self._variables]

    def settle(self) -> None:
        """A table or model loaded on first use is fine, so long as it then stays put."""
        for index, (_, read) in enumerate(self._variables):
            if not self._fingerprints[index] and not isinstance(value := read(), Number | str):
                self._fingerprints[index] = _fingerprint(value)

    def changed(self) -> str | None:
        """The name of a variable that has changed, if one has."""
        self.settle()
        pairs = zip(self._variables, self._fingerprints, strict=True)
        return next((name for (name, read), was in pairs if _fingerprint(read()) != was), None)


def _fingerprint(value: Any) -> int:
    """Copies of one iterator or random generator would give every worker the same values."""
    is_random = type(value) is Random or type(value).__module__.startswith("numpy.random.")
    if isinstance(value, Iterator) or (is_random and not own_generator(value)):
        with suppress(Exception):  # One made in the worker, such as a file, need not pickle.
            return fingerprint(pickle.dumps(value))
    return fingerprint(value)


def _variables(copied: Copied, callables: Iterable[object]) -> list[Variable]:
    owners = [each.__self__ if isinstance(each, MethodType) else each for each in callables]
    namespaces: list[Mapping[str, Any]] = [function.__globals__ for function in copied.functions]
    namespaces += map(vars, [*copied.modules, *copied.classes])
    namespaces += [each.keywords for each in owners if isinstance(each, partial)]
    variables = [each for function in copied.functions for each in _own_variables(function)]
    variables += _entries(namespaces)
    records = {SimpleNamespace, *copied.classes}
    shared = [*owners, *(read() for _, read in variables)]
    return variables + _entries(
        getattr(each, "__dict__", {}) for each in shared if type(each) in records
    )


def _entries(namespaces: Iterable[Mapping[str, Any]]) -> list[Variable]:
    return [
        (name, partial(names.get, name))
        for names in {id(names): names for names in namespaces}.values()
        for name in names
        if not (name.startswith("_") and name.endswith("_"))  # Python's and Enum's own.
    ]


def _own_variables(function: FunctionType) -> Iterator[Variable]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield name, partial(_contents, cell)
    yield (
        f"a default argument or attribute of {function.__name__}",
        lambda: (function.__defaults__, function.__kwdefaults__, vars(function)),
    )


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
