"""What stands in for a database when a scan's pipeline names other collections."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Self

from docstore.backends.files.contents import stem_of, suffix_of
from docstore.backends.files.formats import format_for
from docstore.backends.files.names import is_left_out, listing
from docstore.backends.files.read_options import ReadOptions
from docstore.backends.files.source import FileSource
from docstore.backends.seams import Catalog, Source
from docstore.execution.scans import LocalSource
from mapreduce.errors import refusal, suggestion


def _read_only(names: Callable[[], list[str]], source: Callable[[str], Source]) -> Catalog:
    def refuse(name: str) -> NoReturn:
        raise refusal(f"a scan has no database to hold {name!r}; pass db=, or --db to the command")

    return Catalog("", names, source, target=refuse, sibling=refuse)


def catalog_of(sources: Mapping[str, Source]) -> Catalog:
    def source(name: str) -> Source:
        if name not in sources:
            raise refusal(f"db has no collection {name!r}; {suggestion(name, sources)}")
        return sources[name]

    return _read_only(lambda: list(sources), source)


@dataclass(frozen=True)
class Neighbours:
    """The data files in a folder, each named by its path or by its name without suffixes."""

    folder: Path
    is_confined: bool = True
    """A pipeline may come from a web request, so unless it was typed, it reads no other folder."""
    output: str | None = None
    """A file that the results will replace."""

    @classmethod
    def of(cls, pattern: str | os.PathLike[str]) -> Self | None:
        """Those of a scan's first file, folder or glob. A pipe and a URL have none."""
        path = Path(pattern).expanduser().absolute()
        is_on_disk = path.parent.is_dir() and (path.is_file() or path.is_dir() or "*" in path.name)
        return cls(path.parent) if is_on_disk else None

    def catalog(self) -> Catalog:
        return _read_only(lambda: [each.name for each in self._files()], self._source)

    def _files(self) -> list[Path]:
        return list(filter(_holds_data, self.folder.iterdir()))

    def _source(self, name: str) -> Source:
        found = [each for each in (self.folder / name, Path(name)) if self._may_read(each)][:1]
        found = found or [each for each in self._files() if stem_of(each) == name]
        if len(found) != 1:
            there = listing(each.name for each in found or self._files())
            raise refusal(
                f"{name!r} names {len(found) or 'no'} data files beside the scan's; "
                f"name one of {there}, or pass db={{{name!r}: docstore.scan(...)}}"
            )
        if self.output and os.path.realpath(self.output) == os.path.realpath(found[0]):
            raise refusal(f"-o would overwrite {self.output}, which is also read; name another")
        return LocalSource(FileSource(found, ReadOptions()))

    def _may_read(self, path: Path) -> bool:
        if not self.is_confined:
            return path.exists()
        return path.resolve().is_relative_to(self.folder.resolve()) and _holds_data(path)


def _holds_data(path: Path) -> bool:
    return not is_left_out([path.name]) and format_for(suffix_of(path)) != "text" and path.exists()
