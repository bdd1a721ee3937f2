"""PyMongo's sessions, and their transactions, on the embedded store."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pymongo.client_session
from pymongo import ReadPreference, WriteConcern
from pymongo.errors import BulkWriteError, InvalidOperation, WriteError
from pymongo.read_concern import ReadConcern

from docstore.client.preferences import check_concern, refuse_pymongos
from docstore.store.store import Store
from docstore.store.transactions import Level
from mapreduce.errors import codes, refusal

T = TypeVar("T")


class _Aborted(Exception):
    """Thrown into a transaction's block, to undo it."""


class ClientSession:
    """The calls that are given it as `session=` take part in its transaction, and no others do."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.has_ended = self.in_transaction = self._has_failed = self._has_committed = False
        self._begun: tuple[Store, AbstractContextManager[Level], Level] | None = None
        self._one_call = threading.RLock()
        """A transaction serves one thread at a time, so calls from several take turns."""

    def start_transaction(
        self,
        read_concern: ReadConcern | None = None,
        write_concern: WriteConcern | None = None,
        read_preference: ReadPreference | None = None,
        max_commit_time_ms: int | None = None,
    ) -> AbstractContextManager[object]:
        """Begin a transaction. A `with` block on the result commits it, unless the block raises.

        >>> with db.client.start_session() as session, session.start_transaction():
        ...     _ = db.orders.delete_many({}, session=session)
        ...     db.orders.count_documents({}, session=session), db.orders.count_documents({})
        (0, 3)
        """
        self._check_open()
        check_concern(write_concern)
        if self.in_transaction:
            raise InvalidOperation("this session has a transaction already; commit or abort it")
        self.in_transaction, self._has_failed, self._has_committed = True, False, False
        return self._ending()

    @contextmanager
    def _ending(self) -> Iterator[None]:
        try:
            yield
            if self.in_transaction:
                self.commit_transaction()
        finally:
            if self.in_transaction:
                self.abort_transaction()

    def with_transaction(self, callback: Callable[[Self], T], *args: Any, **options: Any) -> T:
        """Call `callback` in a transaction. Writers take turns here, so it is never tried again.

        >>> with db.client.start_session() as session:
        ...     session.with_transaction(lambda own: db.orders.count_documents({}, session=own))
        3
        """
        with self.start_transaction(*args, **options):
            return callback(self)

    def commit_transaction(self) -> None:
        """Make the transaction's writes durable, and visible to everyone.

        >>> session = db.client.start_session()
        >>> _ = session.start_transaction(), db.orders.delete_many({}, session=session)
        >>> session.commit_transaction()
        >>> db.orders.count_documents({})
        0
        """
        with self._one_call:
            if not self._has_committed:  # PyMongo lets a commit be repeated.
                self._leave_transaction(None)
                self._check_unfailed()
                self._has_committed = True

    def abort_transaction(self) -> None:
        """Undo the transaction's writes.

        >>> session = db.client.start_session()
        >>> _ = session.start_transaction(), db.orders.delete_many({}, session=session)
        >>> session.abort_transaction()
        >>> db.orders.count_documents({})
        3
        """
        with self._one_call:
            self._leave_transaction(_Aborted())

    def end_session(self) -> None:
        """Abort any transaction. A `with` block does this at its end.

        >>> session = db.client.start_session()
        >>> session.end_session()
        >>> session.has_ended
        True
        """
        if self.in_transaction:
            self.abort_transaction()
        self.has_ended = True

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            refuse_pymongos(pymongo.client_session.ClientSession, name)
            raise AttributeError(f"a session has no attribute {name!r}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end_session()

    @contextmanager
    def _joined_by(self, store: Store) -> Iterator[None]:
        """Run one call. The file's transaction begins with the first, and waits its turn then."""
        if not self.in_transaction:
            yield
            return
        with self._one_call, self._within_transaction(store):
            yield

    @contextmanager
    def _within_transaction(self, store: Store) -> Iterator[None]:
        if not self.in_transaction:
            raise InvalidOperation("the transaction ended while this call waited for its turn")
        self._check_unfailed()
        if self._begun is None:
            if store.level():
                raise InvalidOperation("a session cannot begin a transaction in db.transaction()")
            block = store.writing(is_joinable=True)
            self._begun = store, block, block.__enter__()
        own, _, level = self._begun
        if store is not own:
            raise refusal(
                "a transaction holds one database, since two files cannot commit together; "
                "keep these collections in one",
                codes.OPERATION_NOT_SUPPORTED_IN_TRANSACTION,
            )
        try:
            with level.transaction.taken_up():
                yield
        except (WriteError, BulkWriteError):  # As on a server, this ends the transaction.
            self._has_failed = True
            self._finish(_Aborted())
            raise

    def _finish(self, failure: _Aborted | None) -> None:
        """Leave the file's transaction, if it has begun. With no `failure`, that commits it."""
        if self._begun:
            _, block, level = self._begun
            self._begun = None
            with level.transaction.taken_up(), suppress(_Aborted):
                block.__exit__(_Aborted if failure else None, failure, None)

    def _leave_transaction(self, failure: _Aborted | None) -> None:
        self._check_open()
        if not self.in_transaction:
            raise InvalidOperation("this session has no transaction; call start_transaction()")
        try:
            self._finish(failure)
        finally:  # If Ctrl-C came too early, the transaction is still there to be aborted.
            self.in_transaction = self._begun is not None

    def _check_open(self) -> None:
        if self.has_ended:
            raise InvalidOperation("this session has ended; start another")

    def _check_unfailed(self) -> None:
        if self._has_failed:
            cause = "an earlier write failed, which undid this transaction; start it again"
            raise refusal(cause, codes.NO_SUCH_TRANSACTION)
