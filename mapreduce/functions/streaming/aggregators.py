"""Hadoop's `aggregate`, where a key such as `LongValueSum:fig` says how to reduce its values."""

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from itertools import chain
from typing import NamedTuple

from mapreduce.errors import JobError, brief
from mapreduce.functions.streaming.pairs import Pair
from mapreduce.shuffle.tasks import Task

_LONG = re.compile(rb"[+-]?\d+")
_DOUBLE = re.compile(rb"([+-]?(?:NaN|Infinity|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?))[dDfF]?")


def _long(text: bytes) -> int:
    if not _LONG.fullmatch(text):
        raise ValueError(f"{_quoted(text)} is not a whole number")
    return int(text)


def _double(text: bytes) -> float:
    if not (match := _DOUBLE.fullmatch(text.strip())):
        raise ValueError(f"{_quoted(text)} is not a number")
    return float(match[1])


def _quoted(text: bytes) -> str:
    return brief(text.decode(errors="replace"))


def _as_java_prints(number: float) -> bytes:
    if not math.isfinite(number):
        return str(Decimal(number)).encode()
    if not number or 1e-3 <= abs(number) < 1e7:
        return repr(number).encode()
    digits, exponent = f"{Decimal(repr(number)).normalize():E}".split("E")
    return f"{digits}{'' if '.' in digits else '.0'}E{int(exponent)}".encode()


def _total(numbers: Iterable[float]) -> float:
    """Python's `sum` makes up for rounding, and so would differ from Java in the last digit."""
    return reduce(operator.add, numbers, 0.0)


def _as_java_compares(text: bytes) -> bytes:
    return text.decode(errors="replace").encode("utf-16be")


def _counted(values: Iterable[bytes]) -> list[bytes]:
    """Each value is some text, and perhaps a tab and how often it occurs."""
    counts: Counter[bytes] = Counter()
    for value in values:
        text, count = value.rsplit(b"\t", 1) if b"\t" in value else (value, b"1")
        counts[text] += _long(count)
    return [b"%b\t%d" % each for each in counts.items()]


def _statistics(counted: list[bytes]) -> bytes:
    counts = sorted(int(each.rpartition(b"\t")[2]) for each in counted)
    size, mean = len(counts), sum(counts) / len(counts)
    deviation = math.sqrt(_total((count - mean) * (count - mean) for count in counts) / size)
    ranks = b"%d\t%d\t%d\t%d" % (size, counts[0], counts[size // 2], counts[-1])
    return b"\t".join([ranks, _as_java_prints(mean), _as_java_prints(deviation)])


class Aggregator(NamedTuple):
    combine: Callable[[Iterator[bytes]], list[bytes]]
    """Gives fewer values that mean the same."""
    report: Callable[[list[bytes]], bytes] = operator.itemgetter(0)


_AGGREGATORS = {
    "LongValueSum": Aggregator(lambda values: [b"%d" % sum(map(_long, values))]),
    "LongValueMax": Aggregator(lambda values: [b"%d" % max(map(_long, values))]),
    "LongValueMin": Aggregator(lambda values: [b"%d" % min(map(_long, values))]),
    "DoubleValueSum": Aggregator(lambda values: [_as_java_prints(_total(map(_double, values)))]),
    "StringValueMax": Aggregator(lambda values: [max(values, key=_as_java_compares)]),
    "StringValueMin": Aggregator(lambda values: [min(values, key=_as_java_compares)]),
    "UniqValueCount": Aggregator(lambda values: sorted(set(values)), lambda x: b"%d" % len(x)),
    "ValueHistogram": Aggregator(_counted, _statistics),
}
_IN_LOWER_CASE = {name.lower().encode(): each for name, each in _AGGREGATORS.items()}


@dataclass(frozen=True)
class Aggregate:
    phase: str
    """In "combine" the keys keep their prefixes, for the reduce to read."""

    def __call__(self, groups: Iterator[Iterator[Pair]], task: Task) -> Generator[Pair]:
        for group in groups:
            key, first = next(group)
            try:
                yield from self._results(key, chain([first], (value for _, value in group)))
            except ValueError as error:
                raise JobError(f"cannot aggregate {_quoted(key)}: {error}", self.phase) from None

    def _results(self, key: bytes, values: Iterator[bytes]) -> list[Pair]:
        kind, colon, name = key.partition(b":")
        if not colon or not (aggregator := _IN_LOWER_CASE.get(kind.lower())):
            raise ValueError(f"start the key with one of {', '.join(_AGGREGATORS)}, and a colon")
        combined = aggregator.combine(values)
        if self.phase == "combine":
            return [(key, value) for value in combined]
        return [(name, aggregator.report(combined))]
