"""From paths, folders and globs to the files on a disk."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from docstore.backends.files.compressions import COMPRESSIONS
from docstore.backends.files.contents import suffix_of
from docstore.backends.files.databases import database_files, not_data
from docstore.backends.files.pipes import is_pipe
from docstore.backends.files.urls import is_url
from mapreduce.errors import BadInput, codes, refusal

# What mongodump writes beside the documents.
_ABOUT_A_DUMP = tuple(
    name + suffix for name in (".metadata.json", "prelude.json") for suffix in ("", *COMPRESSIONS)
)
_LISTED = 20


def is_left_out(parts: Sequence[str]) -> bool:
    """Whether a folder's listing leaves out the path that has these parts below it.

    Tools mark their own files with `_`, but a collection or a `key=value` folder may start so too.
    """
    return any(
        part.startswith(".")
        or (part.startswith("_") and "=" not in part and suffix_of(part) != ".bson")
        or part.endswith(_ABOUT_A_DUMP)
        for part in parts
    )


def files_named(patterns: Iterable[str]) -> list[Path]:
    """The files on a disk that patterns read, with no pipe drained and no URL asked."""
    paths = (split_at_zip(each, Path())[0] for each in patterns if not is_url(each))
    return [
        file
        for each in paths
        if not is_pipe(each)
        for file in files_at(Path(each).expanduser(), Path())
    ]


def split_at_zip(pattern: str, base: Path) -> tuple[str, str]:
    """Part `a.zip/*.csv` into a pattern for archives and one for their members, or else ""."""
    path, mark, query = pattern.partition("?") if is_url(pattern) else (pattern, "", "")
    split = re.fullmatch(r"(.*?\.zip)/(.*)", path, re.IGNORECASE)
    if not split or os.path.isdir(base / split[1]):
        return pattern, ""
    return split[1] + mark + query, split[2].rstrip("/")


def files_at(pattern: Path, base: Path) -> list[Path]:
    """List files by name. A relative pattern starts from `base`, and so do the paths it gives."""
    matches = [pattern] if (base / pattern).exists() else _matches(pattern, base)
    if not matches:
        raise refusal(
            f"no file matches {pattern}; {what_is_beside(base / pattern)}", codes.FILE_NOT_OPEN
        )
    files = [file for match in matches for file in _files_in(match, base)]
    # A database beside the data is left out. A pattern that finds only databases is refused.
    databases = database_files(base / file for file in files)
    kept = [file for file in files if base / file not in databases] if databases else files
    if not kept:
        raise not_data(files[0])
    return kept


def _files_in(path: Path, base: Path) -> list[Path]:
    if (base / path).is_file():
        return [path]
    if not (base / path).is_dir():
        raise refusal(f"{path} is not a file or a folder; to read a pipe, name it alone")
    files = sorted(_under(path, base))
    if not files:
        raise refusal(f"the folder {path} has no file to read", codes.FILE_NOT_OPEN)
    return files


def _matches(pattern: Path, base: Path) -> list[Path]:
    names = sorted(glob.glob(str(pattern), root_dir=base, recursive=True))
    paths = [Path(name) for name in names if not name.endswith(_ABOUT_A_DUMP)]
    # A wildcard leaves out markers such as _SUCCESS, but not _notes.json.
    is_asked = pattern.name.startswith("_")
    return [each for each in paths if is_asked or each.suffix or not is_left_out([each.name])]


def _under(folder: Path, base: Path) -> Iterator[Path]:
    try:
        entries = [each for each in os.scandir(base / folder) if not is_left_out([each.name])]
    except OSError as error:
        raise BadInput(str(folder), f"it cannot be read: {error.strerror}") from None
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _under(folder / entry.name, base)
        elif entry.is_file():
            yield folder / entry.name


def what_is_beside(path: Path) -> str:
    folder = next(parent for parent in path.absolute().parents if parent.is_dir())
    return f"{folder} has {listing(each.name for each in folder.iterdir())}"


def listing(names: Iterable[str]) -> str:
    ordered = sorted(names)
    rest = f", and {len(ordered) - _LISTED} more" if len(ordered) > _LISTED else ""
    return ", ".join(ordered[:_LISTED]) + rest or "nothing"
