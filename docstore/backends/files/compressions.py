"""The compressions that a file may have, which its last suffix names."""

import bz2
import gzip
import io
import lzma
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import IO, TYPE_CHECKING, NamedTuple, cast

from docstore.backends.files.snapshots import RawStream, Snapshot
from mapreduce.errors import BadInput

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_PACKED_BYTES = 1024 * 1024
_UNPACKED_BYTES = 64 * 1024


class Compression(NamedTuple):
    name: str
    level: int
    """The level to write with, which is the default of the compression's own program."""
    signature: bytes
    """A regular expression for how a file starts."""


COMPRESSIONS = {
    ".gz": Compression("gzip", 6, rb"\x1f\x8b\x08"),
    ".bz2": Compression("bzip2", 9, rb"BZh\d1AY&SY"),
    ".xz": Compression("xz", 6, rb"\xfd7zXZ\0"),
    ".zst": Compression("Zstandard", 3, rb"\x28\xb5\x2f\xfd"),
}


def compression_of(name: str) -> str:
    """The suffix of a file's compression, or "" if it has none."""
    suffix = os.path.splitext(name)[1].lower()
    return suffix if suffix in COMPRESSIONS else ""


def compressing(file: IO[bytes], name: str) -> AbstractContextManager[IO[bytes]]:
    """Compress what is written to `file`, as the suffix of `name` says. `file` is left open."""
    if not (suffix := compression_of(name)):
        return nullcontext(file)
    from xopen import xopen

    return xopen(file, "wb", COMPRESSIONS[suffix].level, threads=0, format=suffix[1:])


def decompressed(stream: IO[bytes], snapshot: Snapshot) -> IO[bytes]:
    """What a snapshot's stream holds once it is decompressed, as its name says."""
    if not (suffix := compression_of(snapshot.name)) or not snapshot.size:
        return stream
    packed = io.BufferedReader(cast(io.RawIOBase, stream), _PACKED_BYTES)
    kind = f"{COMPRESSIONS[suffix].name} file"
    return io.BufferedReader(Unpacked(_decompressor(packed, suffix), snapshot, kind, packed.close))


def _decompressor(packed: IO[bytes], suffix: str) -> object:
    """Choose a reader that gives all that an unfinished file holds before it raises EOFError.

    xopen's gzip reader does not, and nor does the buffer that it puts around Zstandard's.
    """
    if suffix == ".gz":
        return gzip.GzipFile(fileobj=packed)
    if suffix != ".zst":
        return _Streams(packed, bz2.BZ2Decompressor if suffix == ".bz2" else lzma.LZMADecompressor)
    from xopen import xopen

    opened = xopen(packed, "rb", threads=0, format=suffix[1:])  # With no threads, no subprocess.
    return opened.detach() if isinstance(opened, io.BufferedReader) else opened


class _Streams:
    """Compressed streams one after another, as pbzip2 and `cat` write them.

    Python's own readers take a later stream that is damaged for the end of the file.
    """

    def __init__(
        self, packed: IO[bytes], start: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]
    ) -> None:
        self._packed, self._start, self._current, self._offset = packed, start, start(), 0

    def readinto1(self, buffer: memoryview) -> int:
        while (data := self._input()) is not None:
            if unpacked := self._current.decompress(data, len(buffer)):
                buffer[: len(unpacked)] = unpacked
                self._offset += len(unpacked)
                return len(unpacked)
        return 0

    def _input(self) -> bytes | None:
        """What to decompress next, or None after the last stream. Zeros may pad a stream."""
        if self._current.eof:
            data = self._current.unused_data
            while not (data := data.lstrip(b"\0")):
                if not (data := self._packed.read(_UNPACKED_BYTES)):
                    return None
            self._current = self._start()
            return data
        if not self._current.needs_input:
            return b""
        if data := self._packed.read(_UNPACKED_BYTES):
            return data
        raise EOFError("it ends within a stream")

    def seek(self, offset: int, whence: int) -> int:
        offset += {os.SEEK_SET: 0, os.SEEK_CUR: self._offset}[whence]
        if offset < self._offset:
            self._current, self._offset = self._start(), self._packed.seek(0)
        passed = memoryview(bytearray(_UNPACKED_BYTES))
        while self._offset < offset and self.readinto1(passed[: offset - self._offset]):
            pass
        return self._offset


class Unpacked(RawStream):
    """A decompressor's output. A file that is still being written ends where its writer was."""

    def __init__(
        self, stream: object, snapshot: Snapshot, kind: str, close: Callable[[], None]
    ) -> None:
        super().__init__(close)
        self._stream = cast(io.BufferedIOBase, stream)
        self._snapshot, self._kind = snapshot, kind

    def readinto(self, buffer: "WriteableBuffer") -> int:
        with self._explained():
            try:
                return self._stream.readinto1(memoryview(buffer)[:_UNPACKED_BYTES])
            except EOFError:
                if self._snapshot.is_growing():
                    return 0
                raise

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._explained():
            return self._stream.seek(offset, whence)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BadInput, MemoryError):
            raise
        except Exception as error:  # Each library has errors of its own for damage.
            cause = f"it is not a whole {self._kind} ({error}); check its name, or fetch it again"
            raise BadInput(self._snapshot.name, cause) from None
