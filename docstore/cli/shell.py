"""Python with the mongo shell's names: in a script, in a job file or at a prompt."""

import ast
import builtins
import code
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any, Unpack

from pymongo.errors import OperationFailure

from docstore.backends.files.databases import checked
from docstore.backends.files.read_options import FileOptions
from docstore.backends.files.urls import Url, is_url
from docstore.backends.mongodb.address import is_uri
from docstore.cli.inputs import Flags, Opened
from docstore.cli.messages import describe, harmless, say
from docstore.cli.spellings import SpeltCursor, spelt
from docstore.client import MongoClient, connect, counter, emit, scan
from docstore.language.values import Doc
from docstore.syntax import extended_json
from docstore.syntax.loose_json import CONSTANTS, CONSTRUCTORS
from mapreduce.errors import refusal

_PAGE = 20
_HISTORY_LINES = 1000


def _shown(value: object, indent: int | None = None) -> str:
    try:
        return harmless(extended_json.dumps(value, indent=indent))
    except OperationFailure:
        return harmless(repr(value))


def printjson(value: object) -> None:
    print(_shown(list(value) if isinstance(value, Iterator) else value, indent=2))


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
        shown = Url(name).name if is_url(name) else name
        raise refusal(f"{shown} is no .py file; the script comes first, then any data")
    compiled = compile(checked(path).read_bytes(), path, "exec")
    sys.path.insert(0, str(path.parent))
    names = shell_names(database, module) | {"__file__": str(path)}
    exec(compiled, names)
    return names


@contextmanager
def _opened(where: str | None, javascript: bool) -> Iterator[Opened]:
    """Open a file. Of a folder or a server, open the URI's database, or else `test`."""
    if where and not (is_uri(where) or where.endswith("/") or Path(where).expanduser().is_dir()):
        with connect(where, javascript=javascript) as database:
            yield database
    else:
        with MongoClient(where, javascript=javascript) as client:
            yield client.get_default_database("test")


def _mongo_shell() -> ModuleType:
    try:
        from docstore.cli.mongo_shell import modes
    except ModuleNotFoundError:
        raise refusal("JavaScript needs the js extra: pip install 'docstore[js]'") from None
    return modes


def run(flags: Flags) -> None:
    sys.argv = [flags.script, *(flags.arguments or ())]
    is_javascript = flags.script.endswith(".js")
    with _opened(flags.db, is_javascript) as database:
        if is_javascript:
            _mongo_shell().run_file(database, flags.db, sys.argv)
        else:
            executed(flags.script, database, "__main__")


def shell(flags: Flags) -> None:
    with _opened(flags.db, flags.js) as database:
        is_prompt = flags.code is None and sys.stdin.isatty()
        banner = f"db is {repr(database) if flags.db else 'temporary'}."
        names = shell_names(database, "__main__")
        if flags.js and is_prompt:
            say(f"{banner} Ctrl-D leaves.")
            with _line_editing(".docstore_js_history", None):
                _mongo_shell().prompt(database, flags.db)
        elif flags.js:
            _mongo_shell().evaluate(database, flags.db, flags.code)
        elif is_prompt:
            sys.displayhook = lambda value: _page(value, names)
            with _line_editing(".docstore_history", names):
                _Console(names).interact(f"{banner} Tab completes; Ctrl-D leaves.", "")
        else:
            is_piped = flags.code is None
            _evaluate(sys.stdin.read() if is_piped else flags.code, names, every=is_piped)


def _evaluate(source: str, names: Doc, every: bool) -> None:
    """Run some code, and print the value of its last line or of every one, a cursor in full."""
    statements = ast.parse(source, "<eval>").body
    for statement in statements:
        if isinstance(statement, ast.Expr) and (every or statement is statements[-1]):
            value = eval(compile(ast.Expression(statement.value), "<eval>", "eval"), names)
            for each in value if isinstance(value, SpeltCursor) else [value]:
                _print(each)
        else:
            exec(compile(ast.Module([statement], []), "<eval>", "exec"), names)


def _page(value: object, names: Doc) -> None:
    if isinstance(value, SpeltCursor):
        for number, document in enumerate(islice(value, _PAGE), 1):
            _print(document)
            if number == _PAGE:
                names["it"] = value
                print('Type "it" for more')
    else:
        _print(value)
    if value is not None:
        vars(builtins)["_"] = value


def _print(value: object) -> None:
    if value is not None:
        print(_shown(value))


class _Console(code.InteractiveConsole):
    def showtraceback(self) -> None:
        say(describe(sys.exception() or RuntimeError()))


@contextmanager
def _line_editing(history_file: str, names: Doc | None) -> Iterator[None]:
    if sys.platform == "win32":  # Its console edits lines by itself.
        yield
        return
    import readline  # Importing it changes how input() behaves.
    import rlcompleter

    history = Path.home() / history_file
    readline.set_completer(rlcompleter.Completer(names).complete if names else None)
    is_libedit = "libedit" in (readline.__doc__ or "")
    readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")
    readline.set_history_length(_HISTORY_LINES)
    with suppress(OSError):
        history.touch(0o600)
        readline.read_history_file(history)
    try:
        yield
    finally:
        with suppress(OSError):
            readline.write_history_file(history)
