"""From paths, folders and globs to files."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from docstore.backends.files.contents import suffix_of
from docstore.backends.files.databases import database_files, not_data
from docstore.backends.files.formats import format_for
from mapreduce.errors import BadInput, codes, refusal

# What mongodump writes beside the documents.
_ABOUT_A_DUMP = (".metadata.json", ".metadata.json.gz", "prelude.json", "prelude.json.gz")
_LISTED = 20


def files_named(patterns: Iterable[str | os.PathLike[str]], base: Path = Path()) -> list[Path]:
    """List each file once, in the order of the patterns, and by name within a folder or glob.

    A relative pattern starts from `base`, and so do the paths that it gives.
    """
    found = [file for pattern in patterns for file in _files(Path(pattern).expanduser(), base)]
    return list({os.path.realpath(os.path.join(base, file)): file for file in found}.values())


def _files(pattern: Path, base: Path) -> Iterator[Path]:
    matches = [pattern] if (base / pattern).exists() else _matches(pattern, base)
    if not matches:
        raise refusal(
            f"no file matches {pattern}; {what_is_beside(base / pattern)}", codes.FILE_NOT_OPEN
        )
    groups = [_files_at(match, base) for match in matches]
    # A database beside the data is left out. A pattern that finds only databases is refused.
    databases = database_files(base / file for files in groups for file in files)
    if databases and all(base / file in databases for files in groups for file in files):
        raise not_data(groups[0][0])
    for match, files in zip(matches, groups, strict=True):
        kept = [file for file in files if base / file not in databases] if databases else files
        yield from _of_one_kind(kept, match)


def _files_at(path: Path, base: Path) -> list[Path]:
    if (base / path).is_file():
        return [path]
    if not (base / path).is_dir():
        raise refusal(f"{path} is not a file that can be read twice; save it to one first")
    files = sorted(_under(path, base))
    if not files:
        raise refusal(f"the folder {path} has no file to read", codes.FILE_NOT_OPEN)
    return files


def _matches(pattern: Path, base: Path) -> list[Path]:
    names = sorted(glob.glob(str(pattern), root_dir=base, recursive=True))
    return [Path(name) for name in names if not name.endswith(_ABOUT_A_DUMP)]


def _under(folder: Path, base: Path) -> Iterator[Path]:
    try:
        entries = [each for each in os.scandir(base / folder) if each.name[0] not in "._"]
    except OSError as error:
        raise BadInput(str(folder), f"it cannot be read: {error.strerror}") from None
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _under(folder / entry.name, base)
        elif entry.is_file() and not entry.name.endswith(_ABOUT_A_DUMP):
            yield folder / entry.name


def _of_one_kind(files: list[Path], folder: Path) -> list[Path]:
    texts = [path for path in files if format_for(suffix_of(path)) == "text"]
    if 0 < len(texts) < len(files):
        raise refusal(
            f"the folder {folder} has both data files and others, such as {texts[0].name}; "
            f"choose with a glob, such as '{folder}/*.json'"
        )
    return files


def what_is_beside(path: Path) -> str:
    folder = next(parent for parent in path.absolute().parents if parent.is_dir())
    return f"{folder} has {listing(each.name for each in folder.iterdir())}"


def listing(names: Iterable[str]) -> str:
    ordered = sorted(names)
    rest = f", and {len(ordered) - _LISTED} more" if len(ordered) > _LISTED else ""
    return ", ".join(ordered[:_LISTED]) + rest or "nothing"
