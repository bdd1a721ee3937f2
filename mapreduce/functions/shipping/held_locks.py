"""The locks that the code which started a job holds until the job ends."""

from contextvars import ContextVar

HELD_LOCKS: ContextVar[frozenset[int]] = ContextVar("held_locks", default=frozenset())
"""Their numbers travel with the job, so that a worker never waits for one of them."""
