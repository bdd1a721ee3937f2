"""Standard input and other pipes. Each is copied to a temporary file, to be read more than once."""

import os
import re
import shutil
import weakref
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Self

from docstore.backends.files.databases import checked
from docstore.backends.files.local_files import LocalFile, snapshots_of
from docstore.backends.files.snapshots import Snapshot
from mapreduce.errors import BadInput
from mapreduce.executors.temporary_folders import TemporaryFolder

_STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0")


class _Lease:
    """Keeps a temporary folder until the last snapshot of this process is done with it."""

    def __init__(self) -> None:
        self.folder = TemporaryFolder()
        weakref.finalize(self, self.folder.remove)

    def __reduce__(self) -> tuple[object, ...]:
        return object, ()  # A worker's copy keeps nothing.


@dataclass(frozen=True)
class Pipe(Snapshot):
    copy: LocalFile
    lease: object = field(compare=False)

    is_private = True
    default_suffix = ".json"

    def open(self, with_appended: bool = False) -> IO[bytes]:
        if not self.copy.path.exists():
            cause = "a worker cannot see this machine's copy of it; save it to a file they share"
            raise BadInput(self.name, cause)
        return self.copy.open()

    def beside(self, name: str) -> None:
        return None

    def portable(self) -> Self:
        return replace(self, copy=self.copy.portable())


def is_pipe(pattern: str) -> bool:
    """A descriptor's path counts even for a plain file, since a worker has other descriptors."""
    is_descriptor = pattern in _STANDARD_INPUT or re.fullmatch(r"/dev/fd/\d+", pattern)
    return bool(is_descriptor) or (os.path.exists(pattern) and Path(pattern).is_fifo())


def drained(pattern: str) -> Pipe:
    """Read a pipe to its end."""
    checked(Path("/dev/fd/0" if pattern == "-" else pattern))
    is_standard, lease = pattern in _STANDARD_INPUT, _Lease()
    name, path = "standard input" if is_standard else pattern, lease.folder.path / "pipe"
    try:
        with (
            open(0 if is_standard else pattern, "rb", closefd=not is_standard) as pipe,
            path.open("wb") as file,
        ):
            shutil.copyfileobj(pipe, file)
    except OSError as error:
        lease.folder.remove()
        cause = f"it cannot be copied to {path.parent.parent} (TMPDIR): {error.strerror}"
        raise BadInput(name, cause) from None
    [copy] = snapshots_of([path], Path())
    return Pipe(name, copy.size, replace(copy, name=name), lease)
