"""What tasks count as they go. Only a task that finishes is counted."""

import operator
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

REPORTED_FAULTS = 5


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    counters: Counter[str] = field(default_factory=Counter)
    """What the user's functions have added with `counter`."""
    seconds: dict[str, float] = field(default_factory=dict)
    """How long each phase took."""
    faults: list[str] = field(default_factory=list)
    """Why the first few skipped documents were skipped."""
    present: set[tuple[int, tuple[str, ...]]] = field(default_factory=set)
    """The paths that an input's map reads, and that some document of it has."""
    unchecked: set[int] = field(default_factory=set)
    """The processes that have put off their check on the functions' state."""
    filled: str | None = None
    """A variable that the functions have put data in, which the caller will never see."""

    def add(self, later: "Tally") -> None:
        self.counts.update(later.counts)
        self.counters.update(later.counters)
        self.faults = (self.faults + later.faults)[:REPORTED_FAULTS]
        self.present |= later.present
        self.filled = self.filled or later.filled

    def add_skips(self, later: "Tally") -> None:
        self.add(Tally(Counter(skipped=later.counts["skipped"]), faults=later.faults))

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.seconds[phase] = time.monotonic() - started

    @property
    def wants_faults(self) -> bool:
        return len(self.faults) < REPORTED_FAULTS

    def skip(self, fault: Exception | None) -> None:
        self.counts["skipped"] += 1
        if fault and self.wants_faults:
            self.faults.append(str(fault))


_counting: ContextVar[Tally | None] = ContextVar("counting", default=None)
_skipping: ContextVar[Tally | None] = ContextVar("skipping", default=None)


@contextmanager
def _holding(variable: ContextVar[Tally | None], tally: Tally | None) -> Iterator[None]:
    token = variable.set(tally)
    try:
        yield
    finally:
        variable.reset(token)


counting = partial(_holding, _counting)
"""Within this, `counter` adds to a tally."""
skipping = partial(_holding, _skipping)
"""Within this, `reject` counts a bad record in a tally; with None, it raises."""


def counter(name: str, n: int = 1) -> None:
    """Add to one of the job's counters. A task that is tried again counts once.

    >>> import docstore
    >>> def count_refunds(this):
    ...     docstore.counter("refunds", this.total < 0)
    >>> orders = docstore.scan([{"total": 5}, {"total": -5}])
    >>> orders.map_reduce(count_refunds, None, full_response=True)["counters"]
    {'refunds': 1}
    """
    if (tally := _counting.get()) is None:
        raise RuntimeError("counter() works only inside a job's functions, on their own thread")
    if not isinstance(name, str) or not hasattr(n, "__index__"):
        raise TypeError(f"counter() takes a name and a whole number, not {name!r} and {n!r}")
    tally.counters[name] += operator.index(n)


def is_skipping() -> bool:
    return _skipping.get() is not None


def reject(fault: Callable[[], Exception]) -> None:
    """For a partition to call on a record that it cannot read, but can read past.

    `fault` is called only if the error will be shown, since finding a record's line takes time.
    """
    if (tally := _skipping.get()) is None:
        raise fault() from None
    tally.skip(fault() if tally.wants_faults else None)
