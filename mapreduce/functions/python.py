"""Python functions as a job's mappers and reducers."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import length_hint

from mapreduce.errors import JobError, brief, refusal
from mapreduce.functions.compiled.building import Builder
from mapreduce.functions.compiled.python.statements import translated
from mapreduce.functions.kinds import FAILURES, Failure, Pair
from mapreduce.native import Collector, Document, with_attributes
from mapreduce.native.bytecode import fields_read
from mapreduce.native.machine.tree import Node

_PARAMETERS = {
    "map": ("this",),
    "reduce": ("key", "values"),
    "combine": ("key", "values"),
    "finalize": ("key", "value"),
    "partitioner": ("key", "parts"),
}


class PythonFunction:
    """A `Mapper` or a `Reducer`, as its role says."""

    def __init__(self, role: str, function: object) -> None:
        self._role, self._function = role, check_signature(role, function)
        self.fields = fields_read(function) if role == "map" else None

    def translated(self, builder: Builder, arguments: Sequence[Node]) -> Node:
        return translated(builder, self._function, arguments)

    def map(self, documents: list[Document], pairs: Collector) -> Iterator[Failure]:
        waiting = iter(documents)
        while length_hint(waiting):
            try:
                pairs.map_each(self._function, waiting)
            except FAILURES as error:
                pairs.check()
                position = len(documents) - length_hint(waiting) - 1
                yield Failure(position, error, may_be_skipped=True)

    def apply(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        function = self._function
        for key, value in pairs:
            try:
                # The function gets a copy of any key that it could change.
                value = function(key if type(key) is str else with_attributes(key), value)
            except FAILURES as error:
                raise JobError.of(error, self._role, key=key) from error
            yield key, value


def check_signature(role: str, function: object) -> Callable[..., object]:
    """Refuse a function that could never work, before any document is read."""
    parameters = _PARAMETERS[role]
    shape = f"def {role}({', '.join(parameters)})"
    if not callable(function):
        raise refusal(
            f"{role} must be a function, {shape}, or JavaScript text, not {brief(function)}"
        )
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise refusal(f"{role} cannot be async; write {shape}")
    if role != "map" and inspect.isgeneratorfunction(function):
        raise refusal(f"{role} must return its value, not yield it")
    if inspect.isbuiltin(function) and role != "map":
        raise refusal(
            f"{role} is called with a key first, so wrap {function.__name__}: "
            f"lambda {', '.join(parameters)}: {function.__name__}({parameters[-1]})"
        )
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some compiled functions have none.
        return function
    try:
        signature.bind(*parameters)
    except TypeError:
        raise refusal(f"{role} takes {signature}, but must be written {shape}") from None
    return function
