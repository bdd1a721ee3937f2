"""JavaScript as one more way to write a job's function. Values cross to it in batches."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mapreduce.errors import JavaScriptError, JobError, refusal
from mapreduce.functions.compiled.building import Builder, Uncompilable
from mapreduce.functions.javascript.runtime import Runtime, Source, runtime_for
from mapreduce.functions.javascript.wire import MARK
from mapreduce.functions.kinds import Failure, Pair
from mapreduce.native import Collector, Document
from mapreduce.native.fields import Fields, along, union
from mapreduce.native.machine.tree import Node
from mapreduce.shuffle.spooled_values import SpooledValues

_VALUES_AT_A_TIME = 2048
_PLAIN_FUNCTION = re.compile(r"(?!async\b|function\s*\*)(function\b|.*=>|\w+\s*\()")
_ARROW_FUNCTION = re.compile(r"(\([^()]*\)|\w+)\s*=>")
_THIS = re.compile(r"\bthis\b((?:\.[A-Za-z_][A-Za-z0-9_]*+)*+)")
_OTHER_WAYS_IN = re.compile(r"\b(?:eval|super)\b|\\u")
# Unless one of these follows `this.a.b`, `b` may be a method, or the start of a longer name.
_ENDS_A_READ = re.compile(r"\s*+(?:[-+*%,;:)\]\[}<>=!&|^]|\?[^.]|$)|\s++[A-Za-z]")


class Script:
    """A `Mapper` or a `Reducer`, as its role says: one of the functions in a runtime."""

    def __init__(self, role: str, runtime: Runtime, number: int) -> None:
        self._role, self._runtime, self._number = role, runtime, number
        text = runtime.text_of(number)
        if not _PLAIN_FUNCTION.match(text):
            raise refusal(f"{role} must be a plain function, not {text:.60}")
        if role == "map" and _ARROW_FUNCTION.match(text):
            raise refusal("an arrow function has no `this`; write map as function () { ... }")
        self.fields = fields_read(text)

    def translated(self, builder: Builder, arguments: Sequence[Node]) -> Node:
        try:
            from mapreduce.functions.javascript.translating import translated
        except ModuleNotFoundError as error:
            raise Uncompilable(f"needs {error.name}: pip install 'docstore[js]'") from None
        return translated(self._runtime, self._number, builder, arguments)

    def map(self, documents: list[Document], pairs: Collector) -> Iterator[Failure]:
        def add_or_end(key: object, value: object) -> object:
            return pairs.end_document() if key == MARK else pairs.add(key, value)

        add = add_or_end if pairs.is_tagging else pairs.add
        calls = self._runtime.calls(self._number, documents, pairs.is_tagging)
        for emitted, position, failure, is_fatal in calls:
            deque(map(add, emitted[::2], emitted[1::2]), 0)
            if failure:
                pairs.end_document()
                yield Failure(position, failure, not is_fatal)

    def apply(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        for batch in _batches(pairs):
            start = 0
            try:
                if batch and type(values := batch[0][1]) is SpooledValues:
                    batch[0] = batch[0][0], self._runtime.gathered(values)
                for results, position, failure, _ in self._runtime.calls(self._number, batch):
                    if failure:
                        raise JobError.of(failure, self._role, key=batch[position][0])
                    yield from zip([key for key, _ in batch[start:position]], results, strict=True)
                    start = position
            except JavaScriptError as error:
                raise JobError.of(error, self._role, key=batch[0][0]) from None
            except (TypeError, ValueError) as error:
                raise JobError(f"{self._role} is JavaScript, and {error}", self._role) from error


def _batches(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    """A key whose values are spooled has a batch to itself."""
    batch, size = list[Pair](), 0
    for pair in pairs:
        if type(values := pair[1]) is SpooledValues:
            yield from (batch, [pair])
            batch, size = [], 0
            continue
        batch.append(pair)
        size += len(values) + 1 if type(values) is list else 2
        if size >= _VALUES_AT_A_TIME:
            yield batch
            batch, size = [], 0
    yield batch


def functions_in(file: str, scope: Mapping[str, object]) -> dict[str, Source]:
    """The job's functions that a file's text defines."""
    runtime = runtime_for([("file", Source("0", file))], scope, memory=0, stored={})
    roles = filter(runtime.defines, ("map", "reduce", "combine", "finalize"))
    return {role: Source(role, file) for role in roles}


def fields_read(source: str) -> Fields:
    """The fields that a map's text reads. A `this` in a comment only adds a needless one."""
    if _OTHER_WAYS_IN.search(source):
        return None
    paths = []
    for match in _THIS.finditer(source):
        path = match[1].split(".")[1:]
        if not _ENDS_A_READ.match(source, match.end()):
            path = path[:-1]
        paths.append(along(path[: path.index("length", 1)] if "length" in path[1:] else path))
    return union({}, *paths)
