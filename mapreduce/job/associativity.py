"""Try a reduce on its own output, as `combine=True` will have it do."""

import cmath
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import islice
from numbers import Complex
from typing import Any, Final

from mapreduce.data.pickling import ValuePickler
from mapreduce.errors import JobError, brief
from mapreduce.functions.kinds import Pair
from mapreduce.native import read_values, write_values
from mapreduce.shuffle.tally import Tally, counting

_KEYS_TRIED: Final = 8
_KEYS_SEEN: Final = 1000
_SAMPLED_VALUES: Final = 8
_SAMPLED_BYTES: Final = 16 * 1024
_REPEATS: Final = 12
# Two answers may differ by these shares: of a double, of a 32-bit float, and of the largest value
# in a sum whose terms cancel out.
_ROUNDING: Final = 1e-9
_SINGLE_ROUNDING: Final = 1e-4
_CANCELLATION: Final = 1e-13
_COLLECTIONS: Final = (list, tuple, set, frozenset)
_EXACT: Final = (bytes, datetime, timedelta)

Function = Callable[[object, object], object]


@dataclasses.dataclass(frozen=True)
class Rereduction:
    reduce: Function
    finalize: Function
    pickler: ValuePickler

    def first_of(self, groups: Iterator[Pair]) -> Iterator[Pair]:
        """Take the first few groups, and try some of them as they pass."""
        tried = 0
        for key, values in islice(groups, _KEYS_SEEN):
            if type(values) is list and (len(values) > 1 or not tried):
                tried += 1
                with counting(Tally()):
                    self._try(key, values)
            yield key, values
            if tried == _KEYS_TRIED:
                return

    def _try(self, key: object, values: list[object]) -> None:
        try:
            outcome = self._wrong_outcome(key, values)
        except Exception:
            return  # The sample shows nothing. If the real values fail too, the job will say so.
        if outcome:
            raise JobError(
                f"combine=True gives reduce its own results, and on those of key {brief(key)} "
                f"{outcome}\nLeave combine out, or have reduce return what it can reduce again, "
                "such as a sum and a count, and finish in finalize",
                "combine",
                key=key,
            )

    def _wrong_outcome(self, key: object, values: list[object]) -> str | None:
        spread = values[:: max(1, len(values) // _SAMPLED_VALUES)][:_SAMPLED_VALUES]
        block = next(iter(write_values(spread, self.pickler, _SAMPLED_BYTES)))
        if len(block) > 4 * _SAMPLED_BYTES:
            return None
        sample = read_values(block, self.pickler)
        sample = sample if len(sample) > 2 else (sample * 3)[:3]  # Fewer would hide a mean.
        sizes = list(_magnitudes(sample))
        if not all(map(cmath.isfinite, sizes)):
            return None  # Even max() depends on where a NaN stands.
        whole, slack = self._reduced(key, sample), _CANCELLATION * max(sizes, default=0)
        for parts in [sample], [sample[:1], sample[1:]], [sample[:-1], sample[-1:]]:
            partials = [self._reduced(key, each) for each in parts]
            try:
                again = self._reduced(key, partials)
            except JobError as error:
                return f"it fails.\n{error}"
            if not _alike(whole, again, slack) and self._matters(key, sample, parts, slack):
                return f"it gives {brief(again)}, where {brief(sample)} gives {brief(whole)}"
        return None

    def _matters(
        self, key: object, sample: list[object], parts: list[list[object]], slack: float
    ) -> bool:
        """Not if finalize evens the difference out, nor if chance or the clock has made it."""
        try:
            first = self.finalize(key, self._reduced(key, sample))
            for _ in range(_REPEATS):
                whole = self.finalize(key, self._reduced(key, sample))
                partials = [self._reduced(key, each) for each in parts]
                again = self.finalize(key, self._reduced(key, partials))
                if _alike(whole, again, slack) or not _alike(whole, first, slack):
                    return False
        except JobError:
            pass  # finalize cannot take so few values, so reduce's own answers decide.
        return True

    def _reduced(self, key: object, values: list[object]) -> object:
        """reduce gets copies, since it may change them."""
        copies = b"".join(write_values(values, self.pickler, _SAMPLED_BYTES))
        return self.reduce(key, read_values(copies, self.pickler))


def _magnitudes(value: object) -> Iterator[float]:
    if isinstance(value, float):
        yield abs(value)
    elif isinstance(value, Decimal):
        yield abs(float(value)) if value.is_finite() else cmath.inf
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _magnitudes(each)


def _alike(one: Any, other: Any, slack: float, rounding: float = _ROUNDING) -> bool:
    """Whether two answers may be the same but for rounding, and for the order of a set."""
    if hasattr(type(one), "tolist") and hasattr(type(other), "tolist"):  # NumPy's may be 32-bit.
        return _alike(one.tolist(), other.tolist(), slack, _SINGLE_ROUNDING)
    if isinstance(one, int) and isinstance(other, int):
        return abs(one - other) <= slack
    if isinstance(one, Complex | Decimal) and isinstance(other, Complex | Decimal):
        one, other = complex(one), complex(other)
        return not cmath.isfinite(one - other) or cmath.isclose(
            one, other, rel_tol=rounding, abs_tol=slack
        )
    alike = partial(_alike, slack=slack, rounding=rounding)
    if dataclasses.is_dataclass(one) and type(one) is type(other):
        names = [each.name for each in dataclasses.fields(one) if each.compare]
        return all(alike(getattr(one, name), getattr(other, name)) for name in names)
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(alike(one[name], other[name]) for name in one)
    if isinstance(one, _COLLECTIONS) and isinstance(other, _COLLECTIONS):
        orders = (one, other), (sorted(one, key=repr), sorted(other, key=repr))
        return len(one) == len(other) and any(all(map(alike, *each)) for each in orders)
    if isinstance(one, str) and isinstance(other, str):
        return sorted(one) == sorted(other)
    if isinstance(one, _EXACT) or isinstance(other, _EXACT):
        return type(one) is type(other) and bool(one == other)
    return type(one) is type(other)  # Any other object may well equal only itself.
