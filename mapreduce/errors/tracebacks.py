"""Tell the user's code from ours and from installed packages, for tracebacks and warnings."""

import contextlib
import sys
import sysconfig
import traceback
import warnings
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

OUR_PACKAGES = ("mapreduce", "docstore")
_INSTALLED = Path(__file__).parents[2]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_CONTEXTLIB = contextlib.__file__


def user_frames(error: BaseException, libraries: bool = True) -> str:
    """The traceback without our own frames, and perhaps without those of any installed package."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not _is_ours(frame.filename) and (libraries or not _is_library(frame.filename))
    ]
    return "".join(traceback.format_list(frames)).rstrip()


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn from the line that called into this package, however deep the call has gone."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    levels = sum(1 for _ in takewhile(lambda file: _is_ours(file) or file == _CONTEXTLIB, files))
    warnings.warn(message, category, stacklevel=levels + 1)


@lru_cache(maxsize=8192)
def is_users_file(location: str) -> bool:
    path = Path(location)
    installed = {"site-packages", "dist-packages"}.intersection(path.parts)
    return not installed and not path.is_relative_to(_STANDARD_LIBRARY)


def _is_ours(file: str) -> bool:
    packages = (_INSTALLED / name for name in OUR_PACKAGES)
    return file.endswith((".pyx", ".pxd")) or any(map(Path(file).is_relative_to, packages))


def _is_library(file: str) -> bool:
    return file.startswith("<frozen") or not is_users_file(file)
