"""A user's program, run as a filter of lines."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import psutil

from mapreduce.errors import JobError, refusal
from mapreduce.shuffle.tally import Tally
from mapreduce.shuffle.tasks import Task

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
    must_succeed: bool = True

    def __post_init__(self) -> None:
        with suppress(ValueError):
            if shlex.split(self.text):
                return
        raise refusal(f"cannot read the {self.phase} command {self.text!r}; check its quotes")

    def filter(
        self, data: Iterable[bytes], task: Task, variables: Mapping[str, str]
    ) -> Generator[bytes]:
        """Yield the lines that the command writes for some input, without their LF, CR or CRLF."""
        own_folder = partial(tempfile.TemporaryDirectory, dir=task.scratch.folder)
        with own_folder() if self.files else nullcontext(os.getcwd()) as folder:
            for name, contents in self.files.items():
                (copy := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(contents)
                copy.chmod(0o700)
            with self._start(folder, variables) as process, ThreadPoolExecutor(2) as threads:
                feeding = threads.submit(_feed, data, process.stdin)
                listening = threads.submit(_listen, process.stderr, task.tally)
                try:
                    yield from chain.from_iterable(map(bytes.splitlines, process.stdout))
                    process.wait()
                finally:
                    if process.returncode is None:
                        _kill_with_children(process.pid)
                    process.stdout.close()
                feeding.result()
        if process.returncode and self.must_succeed:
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
