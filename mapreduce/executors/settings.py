"""The options that say where and how a job runs. None of them changes its answer."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import loky
import psutil

from mapreduce.errors import brief, refusal

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGT])I?)?B?\s*", re.IGNORECASE)
_cores: Callable[[], int] = cache(loky.cpu_count)
_machine_memory = cache(psutil.virtual_memory)

SETTINGS = ("workers", "memory", "executor", "progress")


@dataclass(frozen=True)
class Settings:
    workers: int | None = None
    memory: int | str | None = None
    progress: bool | None = None
    executor: Any = None
    """A Dask client, or its scheduler's address."""

    def __post_init__(self) -> None:
        if self.workers is not None and (type(self.workers) is not int or self.workers < 1):
            raise refusal(
                f"workers must be a whole number from 1, not {self.workers!r}; "
                "leave it out to use every core"
            )
        if self.executor is not None and self.workers is not None:
            raise refusal("a cluster has its own workers; pass either executor or workers")
        is_a_client = hasattr(self.executor, "run_on_scheduler")  # Dask may not be installed.
        if not is_a_client and not isinstance(self.executor, str | None):
            raise refusal(
                "executor must be a distributed.Client, or an address such as 'tcp://host:8786', "
                f"not {brief(self.executor)}"
            )
        if not isinstance(self.progress, bool | None):
            raise refusal(f"progress must be True, False or None, not {self.progress!r}")
        if self.memory is not None:
            _size_in_bytes(self.memory)

    @property
    def processes(self) -> int:
        return self.workers or _cores()

    @property
    def memory_bytes(self) -> int:
        """What each process may use."""
        if self.memory is None:
            return _machine_memory().total // 4 // self.processes
        return _size_in_bytes(self.memory)


def _size_in_bytes(size: object) -> int:
    count = size if type(size) is int else 0
    if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        count = int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper()))
    if count < 1:
        raise refusal(f"memory must be a number of bytes or a size such as '128MB', not {size!r}")
    return count
