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


def is_interruption(error: PyMongoError) -> bool:
    """Whether the same command may well succeed if it starts again."""
    if isinstance(error, OperationFailure):
        is_passing = error.code in codes.RETRYABLE | codes.CURSOR_LOST
        return is_passing or error.has_error_label("RetryableError")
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
def ignoring(*ignored: int) -> Iterator[None]:
    try:
        yield
    except OperationFailure as error:
        if error.code not in ignored:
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
