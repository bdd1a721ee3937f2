"""Make all of a job's tasks hash alike, so that `hash()` and a set's order cannot split a key."""

import os
import subprocess
import sys
from functools import cache
from typing import Final

DASKS_SEED: Final = "6640"
"""What Dask gives the workers that its nanny starts. Ours take it too, for one answer on both."""
PROBE: Final = "hash('docstore')"
"""An expression that tells one seed from another."""


def probe() -> int:
    return hash("docstore")


def seed() -> str:
    """The one that the user chose, if they did."""
    chosen = os.environ.get("PYTHONHASHSEED", "")
    return chosen if chosen.isdecimal() else DASKS_SEED


@cache
def probe_under(seed: str) -> int:
    command = [sys.executable, "-S", "-c", f"print({PROBE})"]
    return int(subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}))
