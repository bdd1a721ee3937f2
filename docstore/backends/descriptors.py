"""The operations on an open file that Windows and POSIX systems spell differently.

A lock here covers one byte, which may lie past the end of the file. It belongs to the process, so
the system releases it when the process dies. Taking a lock that is already ours succeeds.
"""

import os
import sys
from pathlib import Path

if sys.platform == "win32":
    import ctypes
    import msvcrt
    import struct

    _KERNEL = ctypes.WinDLL("kernel32", use_last_error=True)
    _FAIL_IMMEDIATELY, _EXCLUSIVE, _LOCK_VIOLATION = 1, 2, 33
    _PAST_THE_CONTENTS = 4096  # Windows lets nobody else read a byte that is locked.

    def _call(function: str, descriptor: int, byte: int, *flags: int) -> bool:
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))
        overlapped = ctypes.create_string_buffer(
            struct.pack("PPQP", 0, 0, _PAST_THE_CONTENTS + byte, 0)
        )
        return bool(_KERNEL[function](handle, *flags, 0, 1, 0, overlapped))

    def try_lock(descriptor: int, byte: int, is_shared: bool = False) -> bool:
        unlock(descriptor, byte)  # Windows would take our own lock for another's.
        flags = _FAIL_IMMEDIATELY | (0 if is_shared else _EXCLUSIVE)
        is_locked = _call("LockFileEx", descriptor, byte, flags)
        if not is_locked and (error := ctypes.get_last_error()) != _LOCK_VIOLATION:
            raise ctypes.WinError(error)
        return is_locked

    def unlock(descriptor: int, byte: int) -> None:
        _call("UnlockFileEx", descriptor, byte)

    def read_at(descriptor: int, size: int, offset: int) -> bytes:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)

    def read_into(descriptor: int, buffer: memoryview, offset: int) -> int:
        data = read_at(descriptor, len(buffer), offset)
        buffer[: len(data)] = data
        return len(data)

    def changed_at(status: os.stat_result) -> float:
        return status.st_mtime  # On Windows, st_ctime is when the file was created.

    def copy_permissions(model: Path, descriptor: int) -> None:
        """A file on Windows has inherited its folder's permissions already."""

    def open_descriptors() -> list[int]:
        """None need be reused, since on Windows closing one drops no other's locks."""
        return []

else:
    import fcntl

    def try_lock(descriptor: int, byte: int, is_shared: bool = False) -> bool:
        kind = fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX
        try:
            fcntl.lockf(descriptor, kind | fcntl.LOCK_NB, 1, byte)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def unlock(descriptor: int, byte: int) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, byte)

    read_at = os.pread

    def read_into(descriptor: int, buffer: memoryview, offset: int) -> int:
        return os.preadv(descriptor, [buffer], offset)

    def changed_at(status: os.stat_result) -> float:
        return status.st_ctime

    def copy_permissions(model: Path, descriptor: int) -> None:
        status = model.stat()
        os.fchmod(descriptor, status.st_mode & 0o666 | 0o600)
        os.fchown(descriptor, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)

    def open_descriptors() -> list[int]:
        return list(map(int, os.listdir("/dev/fd")))
