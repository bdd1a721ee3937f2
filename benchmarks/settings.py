"""What a run was asked for, and what it runs on."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

if sys.platform == "linux":
    CORES = len(os.sched_getaffinity(0))  # A container may be given fewer than the machine has.
else:
    CORES = os.cpu_count() or 1


@dataclass(frozen=True)
class Settings:
    orders: int
    repeat: int
    engines: list[str]
    cache: Path
    release: Path | None
