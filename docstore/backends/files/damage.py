"""Blame a file for what a library raises as it reads it."""

from collections.abc import Iterator
from contextlib import contextmanager

from pymongo.errors import OperationFailure

from docstore.backends.files.contents import File
from mapreduce.errors import BadInput


@contextmanager
def blaming(file: File) -> Iterator[None]:
    """Report any error as the file's fault: the libraries raise many kinds at a damaged one."""
    try:
        yield
    except (OperationFailure, MemoryError):
        raise
    except Exception as error:
        raise BadInput(file.name, f"it cannot be read: {error}") from None
