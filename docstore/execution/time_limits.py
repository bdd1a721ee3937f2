"""`max_time_ms`: a call looks at the clock each time that it has read some documents."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from pymongo.errors import ExecutionTimeout

from mapreduce.data.partitions import (
    Batch,
    Partition,
    Piece,
    Selecting,
    Stream,
    encoded,
    total_size,
)
from mapreduce.errors import brief, codes
from mapreduce.native.fields import Fields

_running: ContextVar["TimeLimit | None"] = ContextVar("time_limit", default=None)


class TimeLimit:
    """As on a server, zero is no limit, and a cursor's clock stops between its documents."""

    def __init__(self, millis: object) -> None:
        if not isinstance(millis, int) or millis < 0:
            raise TypeError(f"max_time_ms must be a whole number from 0, not {brief(millis)}")
        self._millis, self._left, self._deadline = millis, millis / 1000, 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        self._deadline = time.time() + self._left  # Workers share only this clock.
        token = _running.set(self if self._millis else None)
        try:
            yield
        finally:
            _running.reset(token)
            self._left = self._deadline - time.time()

    def check(self) -> None:
        if time.time() > self._deadline:
            raise ExecutionTimeout(
                f"operation exceeded its time limit of {self._millis} ms; "
                "raise max_time_ms, or create an index",
                codes.MAX_TIME_MS_EXPIRED,
            )


@dataclass(frozen=True)
class _Timed(Selecting):
    limit: TimeLimit

    def pieces(self, fields: Fields) -> Iterator[Piece | Batch]:
        for piece in encoded(self.partition).pieces(fields):
            self.limit.check()
            yield piece


def timed(partitions: Iterable[Partition]) -> Iterable[Partition]:
    if (limit := _running.get()) is None:
        return partitions
    return Stream((_Timed(each, limit) for each in partitions), total_size(partitions))
