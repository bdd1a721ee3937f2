"""A zip archive's members, each of which is a file. None is unpacked to disk."""

import io
import os
import posixpath
import struct
import zipfile
from dataclasses import dataclass, replace
from typing import IO, Self

from docstore.backends.files.compressions import Unpacked
from docstore.backends.files.snapshots import Snapshot
from mapreduce.errors import BadInput

# A member's bytes follow this header, and then a name and a field whose lengths end it.
_LOCAL_HEADER = struct.Struct("<26xHH")
_ENCRYPTED = 1
# zipfile unpacks the other methods with no bound on the size of what comes out.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


@dataclass(frozen=True)
class Member(Snapshot):
    archive: Snapshot
    entry: zipfile.ZipInfo

    is_sequential = True

    @property
    def inner_name(self) -> str:
        return self.name[len(self.archive.name) + 1 :]

    @property
    def identity(self) -> object:
        """An archive may have two members of one name."""
        return self.archive.identity, self.entry.header_offset

    @property
    def stamp(self) -> str | None:
        return repr((self.size, self.entry.CRC, self.entry.date_time))

    def open(self, with_appended: bool = False) -> IO[bytes]:
        """`ZipFile.open` would read the list of all the members again for each."""
        self._refuse_unreadable()
        stream = self.archive.open()
        stream.seek(self.entry.header_offset)
        stream.seek(sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
        member = zipfile.ZipExtFile(stream, "r", self.entry)
        return io.BufferedReader(Unpacked(member, self, "member of a zip archive", stream.close))

    def _refuse_unreadable(self) -> None:
        if self.entry.flag_bits & _ENCRYPTED:
            raise BadInput(self.name, "it is encrypted; unpack the archive with its password first")
        if self.entry.compress_type not in _METHODS:
            cause = "it is packed by a method other than Deflate; unpack the archive first"
            raise BadInput(self.name, cause)
        if not 0 <= self.entry.header_offset <= self.archive.size - _LOCAL_HEADER.size:
            raise BadInput(self.name, "the archive is damaged; fetch it again")

    def beside(self, name: str) -> "Member | None":
        wanted = posixpath.join(posixpath.dirname(self.name), name)
        return next((each for each in members_of(self.archive) if each.name == wanted), None)

    def portable(self) -> Self:
        return replace(self, archive=self.archive.portable())


def members_of(archive: Snapshot) -> list[Member]:
    """All of an archive's files, in order of name."""
    try:
        with archive.open() as stream, zipfile.ZipFile(stream) as opened:
            entries = opened.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        cause = f"it is not a whole zip archive ({error}); check its name, or fetch it again"
        raise BadInput(archive.name, cause) from None
    # Some of Windows's tools part the folders with a backslash.
    named = [(each.filename.replace("\\", "/").removeprefix("./"), each) for each in entries]
    return [
        Member(f"{archive.name}/{name}", entry.file_size, archive, entry)
        for name, entry in sorted(named, key=lambda each: each[0].split("/"))
        if not name.endswith("/")
    ]
