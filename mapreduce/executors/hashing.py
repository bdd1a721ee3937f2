"""Make all of a job's tasks hash alike, so that `hash()` and a set's order cannot split a key."""

import os
import subprocess
import sys
from functools import cache
from typing import Final

DASKS_SEED: Final = "6640"
"""The seed that Dask gives its workers. Local workers take it too, so that both hash alike."""
PROBE: Final = "hash('docstore')"
"""An expression that tells one seed from another."""


def probe() -> int:
    return hash("docstore")


def seed() -> str:
    """The user's PYTHONHASHSEED, if that is a number, and otherwise Dask's."""
    chosen = os.environ.get("PYTHONHASHSEED", "")
    return chosen if chosen.isdecimal() else DASKS_SEED


@cache
def probe_under(seed: str) -> int:
    command = [sys.executable, "-S", "-c", f"print({PROBE})"]
    return int(subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}))
