"""Commands as a job's functions, by Hadoop Streaming's protocol."""

import os
import pickle
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import zlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import psutil

from mapreduce.data.partitions import BATCH_BYTES, joined
from mapreduce.errors import JobError, refusal
from mapreduce.native import Groups
from mapreduce.shuffle.runs import Part, Run
from mapreduce.shuffle.tally import Tally
from mapreduce.shuffle.tasks import Task, in_input_order

MOST_PARTS = 10_000
_COUNTER = re.compile(r"reporter:counter:([^,]*),(.*),\s*(-?\d+)\s*")
_KEPT_LINES = 10


@dataclass(frozen=True)
class Command:
    """A program and its arguments, split as a shell would split them but run without one."""

    phase: str
    text: str
    files: Mapping[str, bytes] = field(default_factory=dict)
    """If there are any, the command runs in a new folder that holds them."""
    variables: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        with suppress(ValueError):
            if shlex.split(self.text):
                return
        raise refusal(f"cannot read the {self.phase} command {self.text!r}; check its quotes")

    def filter(self, data: Iterable[bytes], task: Task, **variables: str) -> Generator[bytes]:
        """Yield the lines that the command writes for some input, each with its newline."""
        own_folder = partial(tempfile.TemporaryDirectory, dir=task.scratch.folder)
        with own_folder() if self.files else nullcontext(os.getcwd()) as folder:
            for name, contents in self.files.items():
                Path(folder, name).write_bytes(contents)
                Path(folder, name).chmod(0o700)
            with self._start(folder, variables) as process, ThreadPoolExecutor(2) as threads:
                feeding = threads.submit(_feed, data, process.stdin)
                listening = threads.submit(_listen, process.stderr, task.tally)
                try:
                    yield from (line.rstrip(b"\r\n") + b"\n" for line in process.stdout)
                    process.wait()
                finally:
                    if process.returncode is None:
                        _kill_with_children(process.pid)
                    process.stdout.close()
                feeding.result()
        if process.returncode:
            failure = (
                f"the {self.phase} command `{self.text}` ended with status {process.returncode}"
            )
            raise JobError(f"{failure}\n{listening.result()}".rstrip(), self.phase)

    def _start(self, folder: str, variables: Mapping[str, str]) -> Any:
        environment = {**os.environ, **variables, **self.variables}
        environment["PATH"] = f"{environment.get('PATH', os.defpath)}{os.pathsep}{folder}"
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(
                shlex.split(self.text),
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                cwd=folder,
                env=environment,
                process_group=0,
            )
        except OSError as error:
            raise JobError(
                f"cannot start the {self.phase} command `{self.text}`: {error.strerror}; name its "
                "interpreter, as in 'python3 mapper.py', and on a cluster send it with -file",
                self.phase,
            ) from None


def _kill_with_children(process: int) -> None:
    if sys.platform == "win32":
        for each in [psutil.Process(process), *psutil.Process(process).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    else:  # The group also holds the children of a command that has ended already.
        os.killpg(process, signal.SIGKILL)


def _feed(data: Iterable[bytes], stdin: IO[bytes]) -> None:
    with suppress(BrokenPipeError), stdin:  # A command such as head may stop reading.
        stdin.writelines(data)


def _listen(stderr: IO[bytes], tally: Tally) -> str:
    """Add up the counters on a command's stderr. Pass its other lines on, and return the last."""
    last: deque[str] = deque(maxlen=_KEPT_LINES)
    for line in (each.decode(errors="replace") for each in stderr):
        if match := _COUNTER.fullmatch(line):
            tally.counters[f"{match[1]}.{match[2]}"] += int(match[3])
        elif not line.startswith("reporter:status:"):
            last.append(line[:1000])
            sys.stderr.write(line)
    return "".join(last)


def part_for(key: bytes, parts: int) -> int:
    """The same in every process, which `hash` is not."""
    return zlib.crc32(key) % parts


@dataclass(frozen=True)
class Streaming:
    """The steps of a shuffle. Each block is a pickled dict from a part's number to some lines."""

    mapper: Command
    combiner: Command | None
    reducer: Command | None
    parts: int
    """With none, the lines keep the input's order."""

    @property
    def cuts(self) -> list[bytes]:
        """One process reduces a whole part, so that it may write a total at the end."""
        return [number.to_bytes(2) for number in range(1, self.parts)]

    def map(self, partition: Any, task: Task) -> list[Run]:
        names = dict.fromkeys(["mapreduce_map_input_file", "map_input_file"], str(partition.path))
        with closing(self.mapper.filter(partition.data(), task, **names)) as lines:
            if not self.parts:
                return in_input_order(joined(lines, BATCH_BYTES), task)
            runs = self._sorted(lines, task)
        if self.combiner is None:
            return runs
        with closing(self.combiner.filter(_lines(task.groups(Part(runs))), task)) as lines:
            return self._sorted(lines, task)

    def _sorted(self, lines: Iterable[bytes], task: Task) -> list[Run]:
        pairs, parts = task.collector(), self.parts
        for line in lines:
            key = line[: line.find(b"\t")]  # With no tab, all but the line's end.
            pairs.add_encoded(part_for(key, parts).to_bytes(2) + key, line)
        return pairs.finish()

    def reduce(self, groups: Groups, task: Task) -> Iterator[bytes]:
        lines = _lines(groups)
        if self.reducer:
            lines = self.reducer.filter(lines, task)
        return (pickle.dumps({task.number: block}) for block in joined(lines, BATCH_BYTES))


def _lines(groups: Groups) -> Iterator[bytes]:
    return chain.from_iterable(lines for _, lines in groups)
