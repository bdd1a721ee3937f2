"""A folder of sorted part files, as Hadoop writes one, as a target."""

import operator
import os
import pickle
import re
import shutil
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from docstore.backends.files.databases import refuse_writing_over
from docstore.backends.seams import Commit, JobId, MergeRule, Place
from docstore.language.operands import options_of
from docstore.syntax.extended_json import dumps
from mapreduce.data.pickling import ValuePickler
from mapreduce.errors import brief, refusal
from mapreduce.functions.python import check_signature
from mapreduce.native import key_bytes

_MOST_PARTS = 10_000
_SUCCESS = "_SUCCESS"
_OURS = re.compile(rf"part-[mr]-\d+|{_SUCCESS}")
_NEEDS_QUOTES = re.compile('^"|[\t\n\r]')


@dataclass(frozen=True)
class Folder:
    """Each block that it takes is a pickled dict from the numbers of parts to their next bytes."""

    path: Path
    parts: int = 1
    partitioner: Callable[[Any, int], int] | None = None
    overwrite: bool = False
    prefix: str = "part-r-"

    @classmethod
    def of(cls, out: Mapping[str, object]) -> Self:
        given = options_of("out", dict(out), "folder", "parts partitioner overwrite")
        if not isinstance(path := given.pop("folder"), str | os.PathLike):
            raise refusal(f"out's folder must be a path, not {brief(path)}")
        return cls(Path(path).expanduser().resolve(), **given)

    def __post_init__(self) -> None:
        if type(self.parts) is not int or not 1 <= self.parts <= _MOST_PARTS:
            raise refusal(f"a folder has from 1 to {_MOST_PARTS:,} parts, not {brief(self.parts)}")
        if self.partitioner is not None:
            check_signature("partitioner", self.partitioner)

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    def place(self) -> Place:
        return Place(None, self.name)

    def lines(self, pickler: ValuePickler) -> "_Lines":
        return _Lines(self)

    def check(self, rule: MergeRule | None = None) -> None:
        if not self.path.parent.is_dir():
            raise refusal(f"there is no folder {self.path.parent} to write in; create it")
        refuse_writing_over([self.path])
        if not self.path.exists():
            return
        if self.overwrite is not True:
            raise refusal(f"{self.path} exists; name a new folder, or ask to overwrite it")
        if not self.path.is_dir() or not all(map(_is_output, self.path.iterdir())):
            raise refusal(f"{self.path} holds more than a job's output; move it away yourself")
        refuse_writing_over(self.path.iterdir())

    def is_empty(self) -> bool:
        return not self.path.exists()

    def has_finished(self, job_id: JobId) -> bool:
        raise refusal("a folder remembers no job_id; leave it out")

    def write(self, blocks: Iterable[bytes], commit: Commit) -> None:
        with tempfile.TemporaryDirectory(prefix=".parts-", dir=self.path.parent) as aside:
            (draft := Path(aside, "new")).mkdir()
            if self.path.exists():
                shutil.copymode(self.path, draft)
            files = [draft / f"{self.prefix}{number:05}" for number in range(self.parts)]
            for block in blocks:
                for number, data in pickle.loads(block).items():
                    with files[number].open("ab") as file:
                        file.write(data)
            for path in (*files, draft / _SUCCESS):
                with path.open("ab") as file:
                    os.fsync(file.fileno())
            self.check()
            old = self.path.rename(Path(aside, "old")) if self.path.exists() else None
            try:
                draft.rename(self.path)
            except BaseException:
                if old and not self.path.exists():
                    old.rename(self.path)
                raise


def _is_output(path: Path) -> bool:
    return bool(_OURS.fullmatch(path.name)) and not path.is_dir()


class _Lines:
    form = None

    def __init__(self, folder: Folder) -> None:
        self._folder, self._size = folder, 0
        self._parts: defaultdict[int, bytearray] = defaultdict(bytearray)

    def add(self, key: object, value: object) -> int:
        """As in Hadoop, a key or a value that is None is left out, with the tab."""
        line = "\t".join(_text(each) for each in (key, value) if each is not None).encode() + b"\n"
        self._parts[self._number(key)] += line
        self._size += len(line)
        return self._size

    def _number(self, key: object) -> int:
        choose, count = self._folder.partitioner, self._folder.parts
        number = operator.index(choose(key, count)) if choose else _part_for(key, count)
        if not 0 <= number < count:
            raise ValueError(f"the partitioner gave {number}; it must give 0 to {count - 1}")
        return number

    def take(self) -> bytes:
        block, self._size = pickle.dumps(dict(self._parts)), 0
        self._parts.clear()
        return block


def _part_for(key: object, parts: int) -> int:
    """The same in every process, which `hash` is not."""
    return zlib.crc32(key_bytes(key)) % parts


def _text(value: object) -> str:
    is_bare = isinstance(value, str) and not _NEEDS_QUOTES.search(value)
    return str(value) if is_bare else dumps(value)
