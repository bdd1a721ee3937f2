"""A transaction: the writes that commit together, and the one connection that makes them."""

import asyncio
import os
import threading
from collections.abc import Iterator
from itertools import count
from typing import Final

from pymongo.errors import InvalidOperation

from docstore.backends.open_databases import Connection, Pool
from docstore.store.interrupts import contextmanager
from docstore.store.sqlite_file import Wait
from docstore.store.turns import Turns
from mapreduce.functions.shipping.parcels import HELD_LOCKS

_numbers: Final = count(1)


class Level:
    """What a transaction has in common with a savepoint within it.

    Its caller must `begin` it, may `commit` it, and must then `end` it. Ctrl-C can cut `end`
    short at any point, so `end` may be called again.
    """

    connection: Connection

    def __init__(self, transaction: "Transaction", outer: "Level | None") -> None:
        self.transaction, self.outer = transaction, outer
        self.depth: int = outer.depth + 1 if outer else 0
        self.task = _current_task()
        """The asyncio task in which this level began, if any. No other task may join the level."""
        self.is_joinable = False
        """Whether the user's code runs within it. If not, one call of ours is making a write."""
        self.is_open = self.is_committed = False

    @property
    def is_undone(self) -> bool:
        has_failed = not self.is_open and not self.is_committed
        return has_failed or (self.outer is not None and self.outer.is_undone)

    def _check_it_can_commit(self) -> None:
        if self.transaction.innermost is not self:
            raise InvalidOperation(
                "transactions ended in another order than they began, so this one is undone; "
                "end the inner one first"
            )
        if not self.connection.in_transaction:
            raise InvalidOperation("an earlier failure undid this whole transaction; start again")


class Transaction(Level):
    """The outermost level. It holds the turn, and a connection, from its beginning to its end."""

    def __init__(self, pool: Pool, turns: "Turns[Transaction]", wait: Wait) -> None:
        super().__init__(self, None)
        self.pool, self._turns, self._wait = pool, turns, wait
        self.number = os.getpid() << 32 | next(_numbers) % 2**32
        self.thread = threading.current_thread()
        self.innermost: Level | None = None
        self._has_connection, self._session_calls = False, 0

    def callers_level(self) -> Level | None:
        """The innermost level, if the caller is within it.

        A thread or a task that was started within it has its number too, in a copy of the context.
        Their writes stay out, since they may be acknowledged and the transaction still undone.
        """
        level, is_its_thread = self.innermost, self.thread is threading.current_thread()
        if level is None or not is_its_thread or self.number not in HELD_LOCKS.get():
            return None
        if level.task is not None and level.task is not _current_task():
            raise InvalidOperation(
                "another task has a transaction open, and started this one within it, as "
                "asyncio.gather and wait_for do; a transaction serves one task, so await the "
                "call directly, or start the task after the transaction ends"
            )
        return level

    @contextmanager
    def taken_up(self) -> Iterator[None]:
        """For a session, whose calls are within the transaction wherever they are made."""
        self.thread, self.task = threading.current_thread(), _current_task()
        try:
            self._session_calls += 1
            HELD_LOCKS.set(HELD_LOCKS.get() | {self.number})
            yield
        finally:
            self._session_calls -= 1
            if not self._session_calls:
                HELD_LOCKS.set(HELD_LOCKS.get() - {self.number})

    def begin(self) -> None:
        self.pool.check()
        self._turns.take(self, self._wait)
        self.connection = self.pool.borrow()
        self._has_connection = True
        self._wait.execute(self.connection, "BEGIN IMMEDIATE")
        self.is_open, self.innermost = True, self
        HELD_LOCKS.set(HELD_LOCKS.get() | {self.number})

    def commit(self) -> None:
        self._check_it_can_commit()
        self.connection.execute("COMMIT")
        self.is_committed = True

    def end(self) -> None:
        self.is_open, self.innermost = False, None
        try:
            if self._has_connection:
                self.connection.rollback()  # A commit or a full disk may have ended it already.
                self._has_connection = False
                self.pool.give_back(self.connection)
        finally:
            self._turns.release(self)
        HELD_LOCKS.set(HELD_LOCKS.get() - {self.number})
        if self.pool.is_closed:
            self._turns.close()


class Savepoint(Level):
    """An inner level, which can be undone by itself, and otherwise commits with the outer."""

    outer: Level

    def __init__(self, outer: Level) -> None:
        super().__init__(outer.transaction, outer)
        self.connection = outer.connection

    def begin(self) -> None:
        if not self.outer.is_joinable:
            raise InvalidOperation(
                "this thread is in the middle of another write, whose failure would undo this one; "
                "write after that call returns, not from a signal handler or a job's function"
            )
        self.outer._check_it_can_commit()
        self.connection.execute(f"SAVEPOINT level_{self.depth}")
        self.is_open, self.transaction.innermost = True, self

    def commit(self) -> None:
        self._check_it_can_commit()
        self.is_committed = True

    def end(self) -> None:
        level = self.transaction.innermost
        while level and level is not self:  # Those within it end with it.
            level = level.outer
        if level is None:
            self.is_open = False
            return
        if self.connection.in_transaction and not self.is_committed:
            self.connection.execute(f"ROLLBACK TO level_{self.depth}")
        self.is_open, self.transaction.innermost = False, self.outer
        if self.connection.in_transaction:
            self.connection.execute(f"RELEASE level_{self.depth}")


def _current_task() -> "asyncio.Task[object] | None":
    loop = asyncio._get_running_loop()  # Unlike get_running_loop, it raises nothing: that is slow.
    return asyncio.current_task(loop) if loop else None
