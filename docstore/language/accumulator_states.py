"""What an accumulator remembers of its inputs. The commonest states are in native_states.pyx."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain
from operator import add, itemgetter
from typing import Protocol, Self

from docstore.language.numbers import is_finite
from docstore.language.values import Array, Doc, is_nan, is_null, is_number
from mapreduce.errors import brief, codes, refusal
from mapreduce.native import key_bytes


class State(Protocol):
    """Its result is the same to the last bit, wherever its inputs were cut into stretches.

    A state crosses a shuffle as the values of its fields, so write one as a dataclass.
    """

    def add(self, values: Array) -> None:
        """Take the next inputs, in input order."""

    def merge(self, later: Self) -> None:
        """Take the inputs of a state that saw the next stretch, and leave that state as it is."""

    def result(self) -> object: ...


Start = Callable[[], State]
"""Makes a state that has seen no input."""


@dataclass(slots=True)
class FirstN:
    """Keeps `count` inputs. Each subclass chooses them in another way."""

    count: int
    kept: Array = field(default_factory=list)

    def add(self, values: Array) -> None:
        self.kept += values[: self.count - len(self.kept)]

    def merge(self, later: Self) -> None:
        self.add(later.kept)

    def result(self) -> object:
        return self.kept


class LastN(FirstN):
    def add(self, values: Array) -> None:
        self.kept += values
        del self.kept[: -self.count]


class MinN(FirstN):
    is_descending = False

    def add(self, values: Array) -> None:
        self.kept += [value for value in values if not is_null(value)]
        self.kept.sort(key=key_bytes, reverse=self.is_descending)
        del self.kept[self.count :]


class MaxN(MinN):
    is_descending = True


@dataclass(slots=True)
class Ranked(FirstN):
    """The top or the bottom of some inputs, each of which is a sort key and an output."""

    is_top: bool = True
    is_many: bool = True

    def add(self, values: Array) -> None:
        ranked = sorted(self.kept + values, key=itemgetter(0))
        self.kept = ranked[: self.count] if self.is_top else ranked[-self.count :]

    def result(self) -> object:
        outputs = [output for _, output in self.kept]
        return outputs if self.is_many else next(iter(outputs), None)


@dataclass(slots=True)
class Distinct:
    """Keeps the first of each set of equal values. An input is a list of one value or none."""

    by_key: dict[bytes, object] = field(default_factory=dict)

    def add(self, values: Array) -> None:
        for value in chain.from_iterable(values):
            self.by_key.setdefault(key_bytes(value), value)

    def merge(self, later: Self) -> None:
        for key in later.by_key:
            self.by_key.setdefault(key, later.by_key[key])

    def result(self) -> Array:
        return list(self.by_key.values())


@dataclass(slots=True)
class Merged:
    document: Doc = field(default_factory=dict)

    def add(self, values: Array) -> None:
        for value in values:
            if isinstance(value, dict):
                self.document.update(value)
            elif not is_null(value):
                raise refusal(
                    f"$mergeObjects takes documents, not {brief(value)}", codes.MERGE_OBJECTS_TYPE
                )

    def merge(self, later: Self) -> None:
        self.document.update(later.document)

    def result(self) -> Doc:
        return self.document


@dataclass(slots=True)
class Covariance:
    """Each input is a pair of numbers, x and y. Any other is skipped."""

    correction: int
    """0 for a whole population, and 1 for a sample."""
    sums: Sequence[Fraction | int] = (0, 0, 0, 0)
    """A count, and the exact sums of x, of y and of their product."""
    are_finite: bool = True

    def add(self, values: Array) -> None:
        for pair in values:
            if type(pair) is list and len(pair) == 2 and all(map(is_number, pair)):
                self.are_finite &= all(map(is_finite, pair))
                x, y = map(Fraction, pair if self.are_finite else (0, 0))
                self._add_sums((1, x, y, x * y))

    def _add_sums(self, sums: Sequence[Fraction | int]) -> None:
        self.sums = list(map(add, self.sums, sums))

    def merge(self, later: Self) -> None:
        self.are_finite &= later.are_finite
        self._add_sums(later.sums)

    def result(self) -> float | None:
        count, x, y, xy = self.sums
        if (freedom := count - self.correction) <= 0:
            return None
        if not self.are_finite:
            return math.nan
        exact = (xy - x * y / count) / freedom
        try:
            return float(exact)
        except OverflowError:
            return math.inf if exact > 0 else -math.inf


class Deviation(Covariance):
    """The square root of the covariance of some numbers with themselves."""

    def add(self, values: Array) -> None:
        # `float` raises on a decimal's signalling NaN.
        numbers = [math.nan if is_nan(x) else float(x) for x in values if is_number(x)]
        self.are_finite &= all(map(math.isfinite, numbers))
        # Fractions are slow to add, so the numerators of each denominator are added first.
        linear: Counter[int] = Counter()
        square: Counter[int] = Counter()
        for top, bottom in map(float.as_integer_ratio, filter(math.isfinite, numbers)):
            linear[bottom] += top
            square[bottom * bottom] += top * top
        x, xx = (sum(map(Fraction, each.values(), each)) for each in (linear, square))
        self._add_sums((len(numbers), x, x, xx))

    def result(self) -> float | None:
        variance = super().result()
        return None if variance is None else math.sqrt(variance)


def is_ranked(value: object) -> bool:
    """Whether a percentile counts the value."""
    return is_number(value) and not is_nan(value)


@dataclass(slots=True)
class Percentiles:
    shares: list[float] | None
    """None asks for the median, which is one number and not a list."""
    numbers: list[float] = field(default_factory=list)

    def add(self, values: Array) -> None:
        self.numbers += map(float, filter(is_ranked, values))

    def merge(self, later: Self) -> None:
        self.numbers += later.numbers

    def result(self) -> object:
        return self.among(sorted(self.numbers))

    def among(self, ascending: Sequence[float]) -> object:
        """For each share, the least of the numbers that at least that share do not exceed."""
        ranks = (max(0, math.ceil(share * len(ascending)) - 1) for share in self.shares or [0.5])
        found = [ascending[rank] if ascending else None for rank in ranks]
        return found if self.shares else found[0]
