"""A file's contents: unpacked, in UTF-8, and without a record that is still being written."""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import IO, Self, cast

from docstore.backends.files.compressions import compression_of, decompressed
from docstore.backends.files.read_options import ReadOptions
from docstore.backends.files.signatures import SIGNATURE_BYTES, is_binary, refuse_other_kinds
from docstore.backends.files.snapshots import Snapshot
from mapreduce.errors import BadInput

Cut = Callable[[bytes], int]
"""Given bytes that start with a record, where the last whole record ends; or 0."""

ENCODING_MEND = "text is read as UTF-8 unless --encoding names another, such as cp1252 or utf-16"
_READ_BYTES = 64 * 1024
_UTF8 = ("utf-8", "utf-8-sig")
# What a rotation adds after a log's suffix: a number, a date, or a date and a time.
_ROTATED = re.compile(r"(.+\.[A-Za-z][A-Za-z0-9]*)[._-]\d[\d._:T-]*")


def _plain(name: str | os.PathLike[str]) -> PurePath:
    last = PurePath(name).name
    last = last[: len(last) - len(compression_of(last))]
    return PurePath(rotated[1] if (rotated := _ROTATED.fullmatch(last)) else last)


def suffix_of(name: str | os.PathLike[str]) -> str:
    """The suffix that gives a file's format: `.jsonl` for `logs/app.jsonl.2.gz`."""
    return _plain(name).suffix.lower()


def stem_of(name: str | os.PathLike[str]) -> str:
    """A file's name without its folder and suffixes: `app` for `logs/app.jsonl.2.gz`."""
    return _plain(name).stem


@dataclass(frozen=True)
class File:
    snapshot: Snapshot
    options: ReadOptions = field(default_factory=ReadOptions)
    is_text: bool = True
    share: int = 0
    """The size of all the files that are read with it, divided by `FEWEST_PARTITIONS`."""

    @property
    def name(self) -> str:
        return self.snapshot.name

    @property
    def is_recoded(self) -> bool:
        return self.is_text and codecs.lookup(self.options.encoding).name not in _UTF8

    @property
    def is_packed(self) -> bool:
        """Whether its bytes can only be unpacked from the start."""
        return self.snapshot.is_sequential or bool(compression_of(self.name))

    @property
    def is_held(self) -> bool:
        """Whether a worker must be sent its bytes, since it could not seek to them."""
        return self.is_packed or self.is_recoded or self.snapshot.is_private

    def portable(self) -> Self:
        return replace(self, snapshot=self.snapshot.portable())

    @contextmanager
    def open(self, with_appended: bool = False) -> Iterator[IO[bytes]]:
        """Its contents, unpacked, and if text, in UTF-8."""
        try:
            with (
                self.snapshot.open(with_appended) as raw,
                decompressed(raw, self.snapshot) as stream,
            ):
                recoded = codecs.EncodedFile(stream, "utf-8", self.options.encoding)
                yield cast(IO[bytes], recoded) if self.is_recoded else stream
        except UnicodeError as error:
            raise BadInput(self.name, f"{error}; name its encoding with --encoding") from None

    def refuse_other_kinds(self, *formats: str) -> None:
        """Raise if it is a binary file of a known kind, and of none of `formats`."""
        with replace(self, is_text=False).open() as stream:
            refuse_other_kinds(self.name, stream.read(SIGNATURE_BYTES), formats)

    def head(self, size: int) -> tuple[int, bytes]:
        """Where the text starts, after any byte-order mark, and its first bytes."""
        if self.is_recoded:
            self.refuse_other_kinds("bson")  # UTF-16 can start as BSON does.
        with self.open() as stream:
            head = stream.read(max(size, SIGNATURE_BYTES))
        if self.is_text:
            self._refuse_all_but_text(head[:SIGNATURE_BYTES])
        start = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
        return start, head[start:size]

    def _refuse_all_but_text(self, head: bytes) -> None:
        if not (is_utf16 := head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))):
            refuse_other_kinds(self.name, head)
            if is_binary(head):
                raise BadInput(self.name, "it is binary data, not text; export it as JSON or CSV")
        if is_utf16 or b"\0" in head[:4]:
            raise BadInput(f"{self.name}, line 1", f"this is not UTF-8 text; {ENCODING_MEND}")

    def finished(self, last: bytes, start: int, cut: Cut) -> bytes:
        """The contents' last bytes, without a record that a writer has since gone on with."""
        rest = last[cut(last) :]
        if not (rest.strip(b"\r\n") if self.is_text else rest) or not self.snapshot.is_growing():
            return last
        is_whole_line = self.is_text and (
            last.endswith(b"\r") or self._appended_byte(start + len(last)) in (b"\r", b"\n")
        )
        return last[: cut(last + b"\n" if is_whole_line else last)]

    def _appended_byte(self, offset: int) -> bytes:
        with self.open(with_appended=True) as stream:
            if not self.is_recoded:
                stream.seek(offset)
                return stream.read(1)
            while (data := stream.read(_READ_BYTES)) and offset >= len(data):
                offset -= len(data)
            return data[offset : offset + 1]
