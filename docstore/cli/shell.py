"""`docstore shell`: a Python prompt with the mongo shell's names."""

import ast
import builtins
import code
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from docstore.cli.inputs import Flags
from docstore.cli.messages import describe, say
from docstore.cli.scripts import shell_names, shown
from docstore.cli.spellings import SpeltCursor
from docstore.client import connect
from docstore.language.values import Doc

_PAGE = 20
_HISTORY_LINES = 1000


def shell(flags: Flags) -> None:
    with connect(flags.db) as database:
        names = shell_names(database, "__main__")
        if flags.code is not None or not sys.stdin.isatty():
            is_piped = flags.code is None
            _evaluate(sys.stdin.read() if is_piped else flags.code, names, every=is_piped)
            return
        sys.displayhook = lambda value: _page(value, names)
        kept = repr(database) if flags.db else "temporary"
        with _line_editing(names):
            _Console(names).interact(f"db is {kept}. Tab completes; Ctrl-D leaves.", "")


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
    if not isinstance(value, SpeltCursor):
        _print(value)
    elif sum(map(_print, islice(value, _PAGE))) == _PAGE:
        names["it"] = value
        print('Type "it" for more')
    if value is not None:
        vars(builtins)["_"] = value


def _print(value: object) -> bool:
    if value is None:
        return False
    print(shown(value))
    return True


class _Console(code.InteractiveConsole):
    def showtraceback(self) -> None:
        say(describe(sys.exception() or RuntimeError()))


@contextmanager
def _line_editing(names: Doc) -> Iterator[None]:
    if sys.platform == "win32":  # Its console edits lines by itself.
        yield
        return
    import readline  # Importing it changes how input() behaves.
    import rlcompleter

    history = Path.home() / ".docstore_history"
    readline.set_completer(rlcompleter.Completer(names).complete)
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
