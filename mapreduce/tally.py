"""What tasks count as they go. Only a task that finishes is counted."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

REPORTED_FAULTS = 5


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    """Why the first few skipped documents were skipped."""
    present: set[tuple[str, ...]] = field(default_factory=set)
    """The paths that map reads, and that some document has."""

    def add(self, later: "Tally") -> None:
        self.counts.update(later.counts)
        self.faults = (self.faults + later.faults)[:REPORTED_FAULTS]
        self.present |= later.present

    @property
    def wants_faults(self) -> bool:
        return len(self.faults) < REPORTED_FAULTS

    def skip(self, fault: Exception | None) -> None:
        self.counts["skipped"] += 1
        if fault and self.wants_faults:
            self.faults.append(str(fault))


_skipping: ContextVar[Tally | None] = ContextVar("skipping", default=None)


@contextmanager
def skipping(tally: Tally | None) -> Iterator[None]:
    """Within this, `reject` counts a bad record in `tally`; with None, it raises."""
    token = _skipping.set(tally)
    try:
        yield
    finally:
        _skipping.reset(token)


def reject(fault: Exception) -> None:
    """For a partition to call on a record that it cannot read, but can read past."""
    if (tally := _skipping.get()) is None:
        raise fault from None
    tally.skip(fault)
