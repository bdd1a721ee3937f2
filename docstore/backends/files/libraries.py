"""Use the libraries of the `formats` extra."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from pymongo.errors import OperationFailure

from docstore.backends.files.contents import File
from mapreduce.errors import BadInput, refusal


def library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise refusal(
            f"this format needs {name}; install the formats extra: pip install '.[formats]'"
        ) from None


@contextmanager
def blaming(file: File) -> Iterator[None]:
    """Report any error as the file's fault: the libraries raise many kinds at a damaged one."""
    try:
        yield
    except (OperationFailure, MemoryError):
        raise
    except Exception as error:
        raise BadInput(file.name, f"it cannot be read: {error}") from None
