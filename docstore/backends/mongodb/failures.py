"""Say plainly why a server could not be used."""

from collections.abc import Iterator
from contextlib import contextmanager

from pymongo.errors import (
    ConnectionFailure,
    OperationFailure,
    PyMongoError,
    ServerSelectionTimeoutError,
)

_AUTHENTICATION_FAILED = 18
# The cursor expired or was killed, or the server is shutting down or stepping down.
_CURSOR_LOST = {43, 91, 189, 237, 11600, 11601, 11602}


def is_interruption(error: PyMongoError) -> bool:
    """Whether the same read may well succeed if it starts again."""
    if isinstance(error, OperationFailure):
        return error.code in _CURSOR_LOST
    return isinstance(error, ConnectionFailure) and not isinstance(
        error, ServerSelectionTimeoutError
    )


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
        if error.code != _AUTHENTICATION_FAILED:
            raise
        raise OperationFailure(
            "MongoDB refused the login; check the user, the password, and that authSource names "
            "the database where the user was created",
            error.code,
        ) from None


def cause_of(error: OperationFailure) -> str:
    return str((error.details or {}).get("errmsg", error))
