"""Runs a shell's JavaScript, answers what it asks of Python, and says where it failed.

QuickJS hears no signal, so it runs on a thread of its own. Its requests are answered on the main
thread, where Ctrl-C stops a job or a query as it would in any Python program.
"""

import os
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

import quickjs

from docstore.cli.inputs import Opened
from docstore.cli.messages import harmless
from docstore.cli.mongo_shell.calls import Calls, failure_of
from docstore.cli.mongo_shell.rewriting import rewritten
from docstore.syntax import extended_json, loose_json
from mapreduce.errors import codes, refusal
from mapreduce.functions.javascript import wire

NOTHING, LAST, EVERY = slice(0), slice(-1, None), slice(None)
"""Which statements have their values printed."""

_STACK_BYTES = 2 * 1024**2
_OUR_LINES = 2000  # More than any of our own files has, so that their frames can be told apart.
_SHOWN_FRAMES = 10
_SECONDS_TO_STOP = 1
_FRAME = re.compile(r"^ +at .*?(?:<input>:(\d+):\d+\)?)?$\n?", re.MULTILINE)


class _Source(NamedTuple):
    """QuickJS takes no file's name, so each text is moved down to lines that no other one has."""

    name: str
    lines: list[str]
    lines_before: int


class _Ended(NamedTuple):
    failure: str | None


class Interpreter:
    def __init__(
        self, database: Opened, where: str | None, cleanup: ExitStack, arguments: list[str]
    ) -> None:
        self._sources = [_Source("", [], _OUR_LINES)]
        self._requests: SimpleQueue[str | _Ended] = SimpleQueue()
        self._replies: SimpleQueue[str] = SimpleQueue()
        self.is_running = False
        calls = Calls(database.client, where, cleanup)
        self._services: dict[str, Callable[..., object]] = {
            "call": calls.call,
            "find": calls.find,
            "more": calls.more,
            "close": calls.close,
            "connect": calls.connect,
            "load": self._loaded,
            "print": _print,
            "quit": sys.exit,
            "sleep": time.sleep,
            "environment": lambda: dict(os.environ),
            "stringify": extended_json.dumps,
            "parse": lambda text: loose_json.loads(text, "EJSON.parse"),
        }
        self._context = context = quickjs.Context()
        context.set_max_stack_size(_STACK_BYTES)
        context.add_callable("$ask", self._ask)
        context.add_callable("$evaluate", self._evaluate)
        jobs, ours = files("mapreduce.functions.javascript"), files(__package__)
        context.eval((jobs / "environment.js").read_text())()
        tools = context.eval((jobs / "bridge.js").read_text())(wire.MARK)
        host = context.eval((ours / "globals.js").read_text())(tools, wire.dumps(arguments))
        context.eval((ours / "database.js").read_text())(host, database.name)

    def run(self, name: str, text: str, shown: slice) -> None:
        source = self._placed(name, text, shown)
        self.is_running = True
        threading.Thread(target=self._run_to_the_end, args=[source], daemon=True).start()
        while not isinstance(request := self._next_request(), _Ended):
            if request is not None:
                self._replies.put(self._answer(request))
        self.is_running = False
        if request.failure is not None:
            raise refusal(self._located(request.failure), codes.JS_INTERPRETER_FAILURE)

    def stop(self) -> None:
        """After Ctrl-C, fail the script's requests. A loop that makes none stays `is_running`."""
        interrupted = wire.dumps([None, {"name": "Error", "message": "interrupted"}])
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while self.is_running and time.monotonic() < deadline:
            if self._replies.empty():
                self._replies.put(interrupted)
            self.is_running = not isinstance(self._next_request(), _Ended)
        self._replies = SimpleQueue()

    def _next_request(self) -> str | _Ended | None:
        """Wait only briefly, because a wait misses a signal that came just before it began."""
        try:
            return self._requests.get(timeout=0.1)
        except Empty:
            return None

    def _run_to_the_end(self, source: str) -> None:
        failure = None
        try:
            self._context.get("$run")(source)
            while self._context.execute_pending_job():
                pass
            self._context.get("$throwRejection")()
        except Exception as error:
            failure = str(error)
        self._requests.put(_Ended(failure))

    def _evaluate(self, source: str) -> str | None:
        """Run a text as a script, whose `let` and `const` last. Return its failure, if any."""
        try:
            self._context.eval(f"{source}\n;undefined")
        except (quickjs.JSException, ValueError, RecursionError) as error:
            return str(error)
        return None

    def _ask(self, request: str) -> str:
        self._requests.put(request)
        return self._replies.get()

    def _answer(self, request: str) -> str:
        try:
            service, *arguments = wire.loads(request)
            return wire.dumps([self._services[service](*arguments)])
        except BrokenPipeError:
            raise
        except Exception as error:
            return wire.dumps([None, failure_of(error)])

    def _loaded(self, name: str) -> list[str]:
        path = Path(name).expanduser()
        source = self._placed(name, path.read_text("utf-8-sig"), NOTHING)
        return [source, str(path.absolute()), str(path.absolute().parent)]

    def _placed(self, name: str, text: str, shown: slice) -> str:
        last = self._sources[-1]
        before = last.lines_before + len(last.lines) + 1
        self._sources.append(_Source(name, text.split("\n"), before))
        return "\n" * before + rewritten(text, shown)

    def _located(self, failure: str) -> str:
        """Replace QuickJS's frames by the script's own files and lines."""
        places = []
        for number in map(int, filter(None, _FRAME.findall(failure))):
            source = next((x for x in reversed(self._sources) if x.lines_before < number), None)
            if source and source.name:
                line = min(number - source.lines_before, len(source.lines))
                places.append(
                    f"  {source.name}, line {line}: {source.lines[line - 1].strip():.100}"
                )
        shown = list(dict.fromkeys(places))[:_SHOWN_FRAMES]
        return "\n".join([_FRAME.sub("", failure).strip(), *shown])


def _print(line: str) -> None:
    print(harmless(line) if sys.stdout.isatty() else line)
