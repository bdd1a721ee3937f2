"""Tell a database's files from others, without opening one that this process has open.

Closing any descriptor of a file drops all of the process's locks on it. SQLite would not notice,
another process would think itself alone, and commits would be lost.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from docstore.backends.descriptors import open_descriptors, read_at
from docstore.backends.open_databases import SUFFIXES, gate, identity_of, is_open_database_file
from mapreduce.errors import BadInput, refusal

# How a database, its log, the log's index and a journal start: sqlite.org/fileformat2.html.
_SIGNATURES = (
    b"SQLite format 3\0",
    b"\x37\x7f\x06\x82",
    b"\x37\x7f\x06\x83",
    (3007000).to_bytes(4, sys.byteorder) + bytes(4),
    b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7",
)
_SIGNATURE_BYTES = max(map(len, _SIGNATURES))


def database_files(paths: Iterable[Path]) -> set[Path]:
    """Those of `paths` that are a SQLite database, or that it keeps or would make beside itself."""
    # These are the files that this process has open, whoever opened them.
    descriptors = {identity_of(each): each for each in open_descriptors()}
    descriptors.pop(None, None)  # A descriptor may have been closed since it was listed.

    def is_one(path: Path) -> bool:
        real = os.path.realpath(path)
        with gate():  # No other thread may connect between the test and the read.
            return any(
                is_open_database_file(each) or _head(each, descriptors).startswith(_SIGNATURES)
                for each in map(Path, {real.removesuffix(suffix) for suffix in SUFFIXES})
            )

    return set(filter(is_one, paths))


def _head(path: Path, descriptors: dict[tuple[int, int] | None, int]) -> bytes:
    with suppress(OSError):  # Whoever goes on to use the file reports what is wrong with it.
        if (descriptor := descriptors.get(identity_of(path))) is not None:
            return read_at(descriptor, _SIGNATURE_BYTES, 0)
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_SIGNATURE_BYTES)
    return b""


def not_data(name: object) -> BadInput:
    return BadInput(
        str(name),
        "this is a SQLite database, or part of one, and is not read as a file; "
        "open the database with docstore.connect(), or name it with --db",
    )


def checked(path: Path) -> Path:
    """Give back a path that is safe to open."""
    if database_files([path]):
        raise not_data(path)
    return path


def refuse_writing_over(paths: Iterable[Path]) -> None:
    if found := database_files(paths):
        raise refusal(f"{min(found)} is a SQLite database, or part of one; write somewhere else")
