"""Which of a server's errors are worth another try, and plain words for some of the rest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from pymongo.errors import (
    ConnectionFailure,
    OperationFailure,
    PyMongoError,
    ServerSelectionTimeoutError,
)

from mapreduce.errors import codes
from mapreduce.shuffle.tasks import TRIES

T = TypeVar("T")

# The codes on which PyMongo retries a command. It never retries a cursor's later batches.
_RETRYABLE = {6, 7, 89, 91, 134, 189, 262, 9001, 10058, 10107, 11600, 11602, 13435, 13436}
# The cursor expired or was killed, or the index or collection that it was reading has gone.
_CURSOR_LOST = {43, 175, 237, 11601}


def is_interruption(error: PyMongoError) -> bool:
    """Whether the same command may well succeed if it starts again."""
    if isinstance(error, OperationFailure):
        return error.code in _RETRYABLE | _CURSOR_LOST or error.has_error_label("RetryableError")
    return isinstance(error, ConnectionFailure) and not isinstance(
        error, ServerSelectionTimeoutError
    )


def retried(
    attempt: Callable[[], T], is_passing: Callable[[PyMongoError], bool] = is_interruption
) -> T:
    for _ in range(TRIES - 1):
        try:
            return attempt()
        except PyMongoError as error:
            if not is_passing(error):
                raise
    return attempt()


@contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    try:
        yield
    except OperationFailure as error:
        if error.code not in codes:
            raise


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except ServerSelectionTimeoutError as error:
        cause = str(error).partition(", Timeout:")[0]
        raise ServerSelectionTimeoutError(
            f"cannot reach MongoDB: {cause}; check the host and port, and that it is running"
        ) from None
    except OperationFailure as error:
        if error.code != codes.AUTHENTICATION_FAILED:
            raise
        raise OperationFailure(
            "MongoDB refused the login; check the user, the password, and that authSource names "
            "the database where the user was created",
            error.code,
        ) from None


def cause_of(error: OperationFailure) -> str:
    return str((error.details or {}).get("errmsg", error))
