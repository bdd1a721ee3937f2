"""`$where`, `$function` and `$accumulator`, which run only in a scope that holds a `Permit`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Final, Self

from bson import Code

from docstore.language.expressions.scope import PERMIT, Operator, Scope
from docstore.language.expressions.terms import Literal, Operation, Reference, parse
from docstore.language.values import Array, Doc, Expression, Predicate
from mapreduce.errors import JavaScriptError, brief, codes, refusal, suggestion
from mapreduce.executors.settings import Settings
from mapreduce.functions.javascript.runtime import runtime_for
from mapreduce.functions.javascript.scripts import fields_read
from mapreduce.native.fields import Fields

Calls = Callable[[Sequence[object]], Array]

_FUNCTION_NEEDS: Final = {
    "body": codes.FUNCTION_WITHOUT_BODY,
    "args": codes.FUNCTION_WITHOUT_ARGS,
    "lang": codes.FUNCTION_WITHOUT_LANGUAGE,
}
_ACCUMULATOR_NEEDS: Final = {
    "init": codes.ACCUMULATOR_WITHOUT_INIT,
    "accumulate": codes.ACCUMULATOR_WITHOUT_ACCUMULATE,
    "merge": codes.ACCUMULATOR_WITHOUT_MERGE,
    "accumulateArgs": codes.ACCUMULATOR_WITHOUT_ARGS,
}
_ACCUMULATOR_OPTIONS: Final = (*_ACCUMULATOR_NEEDS, "initArgs", "finalize", "lang")


@dataclass(frozen=True)
class Permit:
    """The caller's permission to run JavaScript, which travels among a call's variables."""

    read_stored: Callable[[], Mapping[str, object]]
    settings: Settings

    @cached_property
    def stored(self) -> Mapping[str, object]:
        """What `system.js` holds. As on a server, only `$where` sees it."""
        return self.read_stored()

    def __reduce__(self) -> tuple[object, ...]:
        return Permit, (partial(dict, self.stored), Settings(memory=self.settings.memory_bytes))


def _permit(name: str, scope: Scope, code: int) -> Permit:
    if PERMIT not in scope.variables:
        raise refusal(
            f"{name} runs JavaScript, which is off; if you trust whoever wrote it, pass "
            "javascript=True to connect, scan or MongoClient, or --javascript on the command line",
            code,
        )
    permit: Permit = scope.variables[PERMIT]({})
    return permit


def _started(name: str, texts: Sequence[str], permit: Permit) -> Calls:
    memory, stored = permit.settings.memory_bytes, permit.stored if name == "$where" else {}
    answers = runtime_for([(name, each) for each in texts], {}, memory, stored).operator(name)

    def calls(inputs: Sequence[object]) -> Array:
        try:
            return answers(inputs)
        except (JavaScriptError, TypeError, ValueError) as error:
            raise refusal(f"{name} failed: {error}", codes.JS_INTERPRETER_FAILURE) from None

    return calls


def compile_where(code: object, scope: Scope) -> tuple[Predicate, Fields]:
    permit = _permit("$where", scope, codes.BAD_VALUE)
    if not isinstance(code, str):
        raise refusal(f"$where takes JavaScript as a string or a Code, not {brief(code)}")
    if isinstance(code, Code) and code.scope is not None:
        raise refusal("$where takes no Code with a scope; use $function", codes.WHERE_WITH_SCOPE)
    calls = _started("$where", [code], permit)
    # The document is also the global `obj`, which a stored function may read.
    fields = None if "obj" in code or permit.stored else fields_read(code)
    return lambda document: bool(calls([[document]])[0]), fields


def _options(name: str, operand: object, code: int, needs: Mapping[str, int]) -> Doc:
    if not isinstance(operand, dict):
        raise refusal(f"{name} takes a document with {', '.join(needs)}", code)
    for option, its_code in needs.items():
        if option not in operand:
            raise refusal(f"{name} needs {option!r}; add it", its_code)
    return operand


def _source(what: str, spec: object, scope: Scope, if_varying: int, if_no_text: int) -> str:
    """Only text that is written out is run. A field or a variable may hold anyone's data."""
    match parse(spec, scope.operators):
        case Operation("$literal", Literal(text)):
            pass
        case Reference() | Operation():
            raise refusal(f"{what} must be written out; pass data as arguments", if_varying)
        case text:
            pass
    if not isinstance(text, str) or (isinstance(text, Code) and text.scope is not None):
        raise refusal(f"{what} is a string or a Code with no scope, not {brief(text)}", if_no_text)
    return text


def _arguments(what: str, spec: object, scope: Scope, code: int) -> Callable[[Doc], Array]:
    evaluate = scope.compile(spec)

    def arguments(document: Doc) -> Array:
        if type(found := evaluate(document)) is not list:
            raise refusal(f"{what} must give an array; put the arguments in a list", code)
        return found

    return arguments


def _refuse_other_language(name: str, given: Doc, code: int) -> None:
    if given.get("lang", "js") != "js":
        raise refusal(f"{name} takes only 'js' for lang, not {brief(given['lang'])}", code)


def _function(name: str, operand: object, scope: Scope) -> Expression:
    permit = _permit(name, scope, codes.NO_SCRIPTING)
    given = _options(name, operand, codes.FUNCTION_OPERAND_TYPE, _FUNCTION_NEEDS)
    faults = codes.VARYING_FUNCTION_BODY, codes.FUNCTION_BODY_TYPE
    body = _source("$function's body", given["body"], scope, *faults)
    _refuse_other_language(name, given, codes.FUNCTION_LANGUAGE)
    arguments = _arguments("args", given["args"], scope, codes.FUNCTION_ARGS_TYPE)
    calls = _started(name, [body], permit)
    return lambda document: calls([[arguments(document)]])[0]


OPERATORS: Final[dict[str, Operator]] = {"$function": _function}


class Accumulation:
    """The state of a `$accumulator`. It stays in JavaScript, and is for one group at a time.

    It takes all of a group's inputs in their order, so `merge` is never run, and the answer cannot
    depend on how the work was split.
    """

    def __init__(self, name: str, operand: object, scope: Scope) -> None:
        permit = _permit(name, scope, codes.NO_SCRIPTING)
        given = _options(name, operand, codes.ACCUMULATOR_OPERAND_TYPE, _ACCUMULATOR_NEEDS)
        if odd := [each for each in given if each not in _ACCUMULATOR_OPTIONS]:
            raise refusal(
                f"{name} has no option {odd[0]!r}; {suggestion(odd[0], _ACCUMULATOR_OPTIONS)}",
                codes.UNKNOWN_ACCUMULATOR_OPTION,
            )
        _refuse_other_language(name, given, codes.ACCUMULATOR_LANGUAGE)
        faults = codes.VARYING_ACCUMULATOR_CODE, codes.ACCUMULATOR_CODE_TYPE
        _, *texts = (
            _source(f"{name}'s {role}", given[role], scope, *faults)
            for role in ("merge", "init", "accumulate", "finalize")
            if role in given
        )
        self.input = _arguments(
            "accumulateArgs", given["accumulateArgs"], scope, codes.ACCUMULATE_ARGS_TYPE
        )
        self._initial = _arguments(
            "initArgs", given.get("initArgs", []), scope.anew(), codes.INIT_ARGS_TYPE
        )
        self._calls = _started(name, texts, permit)

    def begin(self, key: object) -> None:
        """As on a server, the paths in `initArgs` lead into the group's key."""
        self._calls([["init", self._initial(key if isinstance(key, dict) else {})]])

    def add(self, values: Array) -> None:
        self._calls([["accumulate", each] for each in values])

    def merge(self, later: Self) -> None:
        raise AssertionError("a group that has a $accumulator is never folded")

    def result(self) -> object:
        return self._calls([["finalize"]])[0]
