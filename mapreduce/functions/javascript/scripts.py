"""JavaScript as one more way to write a job's function. Values cross to it in batches."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mapreduce.errors import JobError, refusal
from mapreduce.functions.javascript import wire
from mapreduce.functions.javascript.runtime import Progress, Runtime, Source
from mapreduce.functions.shipping.shared_state import Finding, Foreign
from mapreduce.native.fields import Fields, along, union
from mapreduce.shuffle.spooled_values import SpooledValues

_VALUES_AT_A_TIME = 2048


@dataclass(frozen=True)
class Script(Foreign):
    runtime: Runtime
    number: int

    @property
    def fields(self) -> Fields:
        return fields_read(self.runtime.text_of(self.number))

    def calls(self, inputs: Sequence[Any]) -> Iterator[Progress]:
        """Go through the inputs, and on past any that fails."""
        text, position = wire.dumps(inputs), 0
        while position < len(inputs):
            yield (done := self.runtime.run(self.number, text, position))
            text, position = "", done.position + bool(done.failure)

    def applied(self, phase: str, pairs: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
        for batch in _batches(pairs, phase):
            start = 0
            try:
                for results, position, failure, _ in self.calls(batch):
                    if failure:
                        raise JobError.of(failure, phase, key=batch[position][0])
                    yield from zip([key for key, _ in batch[start:position]], results, strict=True)
                    start = position
            except (TypeError, ValueError) as error:
                raise JobError(f"{phase} is JavaScript, and {error}", phase) from error

    def watch(self) -> None:
        if not self.number:
            self.runtime.watch()

    def findings(self) -> list[Finding]:
        return [] if self.number else self.runtime.findings()  # The scripts share one runtime.

    def numbers(self) -> list[str]:
        return self.runtime.numbers()


def _batches(pairs: Iterable[tuple[Any, Any]], phase: str) -> Iterator[list[tuple[Any, Any]]]:
    batch, size = [], 0
    for pair in pairs:
        if type(values := pair[1]) is SpooledValues:
            raise JobError.of(values.misuse("become a JavaScript array"), phase, key=pair[0])
        batch.append(pair)
        size += len(values) + 1 if type(values) is list else 2
        if size >= _VALUES_AT_A_TIME:
            yield batch
            batch, size = [], 0
    yield batch


def with_scripts(
    functions: Sequence[tuple[str, Any]], scope: Mapping[str, Any], memory: int
) -> list[Any]:
    """The functions, given with their roles, with a checked `Script` for each that is text."""
    texts = {at: each for at, each in enumerate(functions) if isinstance(each[1], str | Source)}
    for _, text in texts.values():
        scope = {**(getattr(text, "scope", None) or {}), **scope}
    sources = [(role, x if isinstance(x, Source) else Source(str(x))) for role, x in texts.values()]
    runtime, scripts = Runtime(sources, scope, memory), {}
    for number, (at, (role, _)) in enumerate(texts.items()):
        _check(role, runtime.text_of(number))
        scripts[at] = Script(runtime, number)
    return [scripts.get(at, function) for at, (_, function) in enumerate(functions)]


def functions_in(file: str, scope: Mapping[str, Any]) -> dict[str, Source]:
    """The job's functions that a file's text defines."""
    runtime = Runtime([("file", Source("0", file))], scope, 0)
    roles = filter(runtime.defines, ("map", "reduce", "combine", "finalize"))
    return {role: Source(role, file) for role in roles}


def _check(role: str, text: str) -> None:
    if re.match(r"async\b|function\s*\*", text) or not re.match(r"function\b|.*=>|\w+\s*\(", text):
        raise refusal(f"{role} must be a plain function, not {text:.60}")
    if role == "map" and re.match(r"(\([^()]*\)|\w+)\s*=>", text):
        raise refusal("an arrow function has no `this`; write map as function () { ... }")


_THIS = re.compile(r"\bthis\b((?:\.[A-Za-z_][A-Za-z0-9_]*+)*+)")
_OTHER_WAYS_IN = re.compile(r"\b(?:eval|super)\b|\\u")
# After anything else, the last name may be a method's, or may go on.
_ENDS_A_READ = re.compile(r"\s*+(?:[-+*%,;:)\]\[}<>=!&|^]|\?[^.]|$)|\s++[A-Za-z]")


def fields_read(source: str) -> Fields:
    """A `this` in a comment, a string or an inner function only adds to them."""
    if _OTHER_WAYS_IN.search(source):
        return None
    paths = []
    for match in _THIS.finditer(source):
        path = match[1].split(".")[1:]
        if not _ENDS_A_READ.match(source, match.end()):
            path = path[:-1]
        paths.append(along(path[: path.index("length", 1)] if "length" in path[1:] else path))
    return union({}, *paths)
