"""One job's JavaScript functions, in one QuickJS context for each process that runs them."""

import re
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import cached_property
from importlib.resources import files
from typing import Final, NamedTuple, TypeVar

from bson import Code

from mapreduce.errors import JavaScriptError, codes, refusal
from mapreduce.functions.javascript import wire
from mapreduce.functions.shipping.trials import Foreign

T = TypeVar("T")

SECONDS: Final = 15
_LEAST_MEMORY, _MOST_MEMORY = 64 * 1024**2, 1024**3
_STACK_BYTES: Final = 2 * 1024**2
_SHOWN_FRAMES: Final = 10
_HIDDEN: Final = "a variable of its JavaScript"
_FUNCTION: Final = re.compile(r"(?:\s|//.*|/\*(?s:.*?)\*/)*+(?:function\b|(?:\([^()]*\)|\w+)\s*=>)")


class Source(NamedTuple):
    """A function's text; or its name, with the text of the file that defines it."""

    text: str
    file: str = ""


class Progress(NamedTuple):
    results: list[object]
    position: int
    """The first input not yet done: where to go on, or the one that failed."""
    failure: JavaScriptError | None
    is_fatal: bool = False
    """Whether the failure also lost the results of the inputs before it."""


class Runtime(Foreign):
    def __init__(
        self, sources: Sequence[tuple[str, Source]], scope: Mapping[str, object], memory: int
    ) -> None:
        self._sources, self._memory = sources, min(max(memory, _LEAST_MEMORY), _MOST_MEMORY)
        # Only the scope entries that the text names are sent, as others may not fit JavaScript.
        text = "\n".join(
            [*(each for _, source in sources for each in source), *_code_in(dict(scope))]
        )
        words = set(re.findall(r"[\w$]+", text))
        self._scope, self._text = {name: scope[name] for name in scope if name in words}, text

    def __getstate__(self) -> dict[str, object]:
        return {name: each for name, each in vars(self).items() if name != "_engine"}

    @cached_property
    def _engine(self) -> "_Engine":
        return _Engine(self._sources, self._scope, self._text, self._memory)

    def text_of(self, number: int) -> str:
        return str(self._engine.context.eval("String")(self._engine.functions[number]))

    def defines(self, name: str) -> bool:
        return bool(self._engine.context.eval(f"typeof {name} !== 'undefined'"))

    def run(self, number: int, inputs: str, start: int) -> Progress:
        """Call a function on some of a batch. With no `inputs`, go on with the last batch."""
        engine, is_map = self._engine, self._sources[number][0] == "map"
        try:
            reply = _interruptibly(
                engine.tool("run"), engine.functions[number], is_map, inputs, start
            )
        except engine.exception as error:  # It has hit a limit, which JavaScript cannot catch.
            return Progress([], engine.tool("position")(), self._explained(str(error)), True)
        results, position, failure, printed = wire.loads(reply)
        for line in printed:
            print(line)
        return Progress(results, position, failure and self._explained(failure))

    def _explained(self, failure: str) -> JavaScriptError:
        if failure.startswith("InternalError: interrupted"):
            failure = f"a call ran for over {SECONDS} seconds; does a loop never end?\n{failure}"
        elif re.match(r"InternalError: out of memory|(threw )?null\b", failure):
            limit = f"{self._memory >> 20} MB"
            failure = f"out of its {limit}; raise memory=, or pass combine=True\n{failure}"
        return JavaScriptError(_without_our_frames(failure))

    def watch(self) -> None:
        self._engine.tool("watch")(*self._engine.functions)

    def changes(self) -> dict[str, bool]:
        """A name with no `var` is a global, so most changes are to a loop's harmless counter."""
        engine = self._engine
        spellings = engine.spellings.items()
        in_scope = {name: True for name, was in spellings if engine.tool("spell")(name) != was}
        doubted = engine.tool("changed")() or engine.hidden_state
        return {doubted: False, **in_scope} if doubted else in_scope

    def numbers(self) -> list[str]:
        return list(set(self._engine.tool("numbers")().split()) - self._engine.first_numbers)


class _Engine:
    def __init__(
        self,
        sources: Sequence[tuple[str, Source]],
        scope: Mapping[str, object],
        text: str,
        memory: int,
    ) -> None:
        try:
            import quickjs
        except ModuleNotFoundError:
            raise refusal("JavaScript needs the js extra: pip install 'docstore[js]'") from None
        self.context, self.exception = quickjs.Context(), quickjs.JSException
        self.context.set_memory_limit(memory)
        self.context.set_max_stack_size(_STACK_BYTES)
        self.context.set_time_limit(SECONDS)
        remember_matches = self.context.eval((files(__package__) / "environment.js").read_text())
        if re.search(r"RegExp\.(\$|lastMatch)", text):
            remember_matches()
        self.tool = self.context.eval((files(__package__) / "bridge.js").read_text())(wire.MARK)
        self.hidden_state = (
            _HIDDEN if any(x.file for _, x in sources) or any(_code_in(scope)) else ""
        )
        """Set if code has run that may have made a `const` or a closure, which cannot be listed."""
        for name, value in scope.items():
            if isinstance(value, Code):
                self.context.set(name, self._function(f"scope's {name}", value))
            else:
                self._define(name, value)
        for file in {source.file for _, source in sources}:
            self._evaluate("the file", file)
        self.spellings = {name: self.tool("spell")(name) for name in scope}
        self.functions = [
            self._evaluate(role, each.text) if each.file else self._function(role, each.text)
            for role, each in sources
        ]
        self.first_numbers = set(self.tool("numbers")().split())

    def _define(self, name: str, value: object) -> None:
        try:
            self.tool("define")(name, wire.dumps_with_functions([value]))
        except (TypeError, ValueError, self.exception) as error:
            raise refusal(f"JavaScript cannot take scope's {name}: {error}") from None

    def _function(self, role: str, text: str) -> object:
        """As on a server, the text is a function, an expression, or a function's body."""
        if not (bare := text.rstrip("; \t\r\n")):
            raise refusal(f"the JavaScript of {role} is empty; leave it out")
        first = f"({bare}\n)" if _FUNCTION.match(text) else f"(function () {{ return ({bare}\n) }})"
        forms = [first, f"(function () {{ {text}\n}})"]
        # The text defines a function, and is not the body of one.
        if re.search(rf"\A\s*function\s*\(|^function {role}\b", text, re.MULTILINE):
            forms[1] = f"0, {text}"
        try:
            return self.context.eval(forms[0])
        except (self.exception, ValueError):
            self.hidden_state = _HIDDEN if forms[1].startswith("0,") else self.hidden_state
            return self._evaluate(role, forms[1])

    def _evaluate(self, what: str, text: str) -> object:
        try:
            return _interruptibly(self.context.eval, text)
        except (self.exception, ValueError) as error:
            cause = _without_our_frames(str(error))
            if "db is not defined" in cause:
                cause += "\nkeep only the functions: docstore makes the call"
            raise refusal(
                f"the JavaScript of {what} is faulty: {cause}", codes.JS_INTERPRETER_FAILURE
            ) from None


def _code_in(value: object) -> Iterator[Code]:
    if isinstance(value, Code):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _code_in(each)


def _without_our_frames(failure: str) -> str:
    lines = [x for x in failure.splitlines() if not re.match(r" +at (\$|call \(native)", x)]
    return re.sub(r"<input>:(\d+):\d+", r"line \1", "\n".join(lines[:_SHOWN_FRAMES]))


def _interruptibly(call: Callable[..., T], *arguments: object) -> T:
    """QuickJS hears no signal, so where Ctrl-C matters another thread calls it while this waits."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        return call(*arguments)
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call(*arguments))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()
