"""Markdown on stdout, progress on stderr."""

import platform
import sys
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

import psutil

from benchmarks.settings import CORES


def note(message: str) -> None:
    print(message, file=sys.stderr)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"{title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")
    print()


def print_machine(packages: Iterable[str]) -> None:
    gigabytes = psutil.virtual_memory().total / 2**30
    versions = ", ".join(f"{name} {version(name)}" for name in dict.fromkeys(packages))
    print(
        f"{processor()}, {CORES} cores, {gigabytes:.0f} GB, {platform.system()}; "
        f"Python {platform.python_version()}, {versions}."
    )


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(not installed)"
