"""The three ways to give the shell its JavaScript: a file, a text, and a prompt."""

import sys
from contextlib import ExitStack

from pymongo.errors import OperationFailure

from docstore.cli.inputs import Opened
from docstore.cli.messages import describe, say
from docstore.cli.mongo_shell.interpreter import EVERY, LAST, NOTHING, Interpreter
from docstore.cli.mongo_shell.rewriting import is_unfinished


def run_file(database: Opened, where: str | None, arguments: list[str]) -> None:
    """Run the file that the first argument names."""
    with ExitStack() as cleanup:
        Interpreter(database, where, cleanup, arguments).run("", "load(process.argv[1])", NOTHING)


def evaluate(database: Opened, where: str | None, code: str | None) -> None:
    """Run `code` and print its last value, or run standard input and print every value."""
    with ExitStack() as cleanup:
        interpreter = Interpreter(database, where, cleanup, [])
        if code is None:
            interpreter.run("<stdin>", sys.stdin.read(), EVERY)
        else:
            interpreter.run("<eval>", code, LAST)


def prompt(database: Opened, where: str | None) -> None:
    with ExitStack() as cleanup:
        interpreter = Interpreter(database, where, cleanup, [])
        interpreter.run("", "DBQuery.shellBatchSize = 20", NOTHING)
        while True:
            try:
                interpreter.run("", _entered(), LAST)
            except OperationFailure as error:
                say(describe(error))
            except EOFError:
                return
            except KeyboardInterrupt:
                interpreter.stop()
                if interpreter.is_running:
                    say("\nThis JavaScript cannot be stopped, so the shell ends.")
                    raise
                say("")


def _entered() -> str:
    """Read lines until the brackets are closed. Two empty lines give up."""
    text = input("> ")
    while is_unfinished(text) and not text.endswith("\n\n"):
        text += "\n" + input("... ")
    return text
