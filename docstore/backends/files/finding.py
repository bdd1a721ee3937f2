"""From paths, folders and globs to files."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from docstore.backends.files.formats import format_for, suffix_of
from mapreduce.errors import refusal

# What mongodump writes beside the documents.
_ABOUT_A_DUMP = (".metadata.json", ".metadata.json.gz", "prelude.json", "prelude.json.gz")
_NO_SUCH_FILE = 38


def files_named(patterns: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """In the order given, each folder's or glob's by name, and none twice."""
    found = [file for pattern in patterns for file in _files(Path(pattern).expanduser())]
    return list({os.path.realpath(file): file for file in found}.values())


def _files(pattern: Path) -> Iterator[Path]:
    matches = [pattern] if pattern.exists() else _matches(pattern)
    if not matches:
        raise refusal(f"no file matches {pattern}; {what_is_beside(pattern)}", _NO_SUCH_FILE)
    for match in matches:
        if match.is_dir():
            yield from _in_folder(match)
        elif match.is_file():
            yield match
        else:
            raise refusal(f"{match} is not a file that can be read twice; save it to one first")


def _matches(pattern: Path) -> list[Path]:
    names = sorted(glob.glob(str(pattern), recursive=True))
    return [Path(name) for name in names if not name.endswith(_ABOUT_A_DUMP)]


def _in_folder(folder: Path) -> list[Path]:
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not path.name.endswith(_ABOUT_A_DUMP)
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    )
    if not files:
        raise refusal(f"the folder {folder} has no file to read", _NO_SUCH_FILE)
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


def listing(names: Iterable[str], most: int = 20) -> str:
    ordered = sorted(names)
    rest = f", and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + rest or "nothing"
