"""Scripts and job files, which have the mongo shell's names without imports."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

from pymongo.errors import OperationFailure

from docstore.backends.files.databases import checked
from docstore.cli.inputs import Flags, Opened
from docstore.cli.messages import harmless
from docstore.cli.spellings import spelt
from docstore.client import connect, counter, emit, scan
from docstore.client.options import FileOptions
from docstore.language.values import Doc
from docstore.syntax import extended_json
from docstore.syntax.loose_json import CONSTANTS, CONSTRUCTORS
from mapreduce.errors import refusal


def shown(value: object, indent: int | None = None) -> str:
    try:
        return harmless(extended_json.dumps(value, indent=indent))
    except OperationFailure:
        return harmless(repr(value))


def printjson(value: object) -> None:
    print(shown(list(value) if isinstance(value, Iterator) else value, indent=2))


def _scan(*sources: Any, **options: Unpack[FileOptions]) -> object:
    return spelt(scan(*sources, **options))


def shell_names(database: Opened, module: str) -> Doc:
    ours = {
        "db": spelt(database),
        "emit": emit,
        "counter": counter,
        "printjson": printjson,
        "scan": _scan,
    }
    return {"__name__": module, **CONSTANTS, **CONSTRUCTORS, **ours}


def executed(name: str, database: Opened, module: str) -> Doc:
    """Run a Python file, and return its globals."""
    path = Path(name).absolute()
    if path.suffix != ".py":
        raise refusal(f"{name} is no .py file; the script comes first, then any data")
    code = compile(checked(path).read_bytes(), path, "exec")
    sys.path.insert(0, str(path.parent))
    names = shell_names(database, module) | {"__file__": str(path)}
    exec(code, names)
    return names


def run(flags: Flags) -> None:
    sys.argv = [flags.script, *(flags.arguments or ())]
    with connect(flags.db) as database:
        executed(flags.script, database, "__main__")
