"""Compile an expression's tree to closures, within a scope of variables."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from typing import Any, Final

from docstore.language.expressions.terms import Literal, Operation, Reference, parse
from docstore.language.native import ArrayOf, Cell, DocumentOf, Field
from docstore.language.paths import DBREF_FIELDS, Path, split_strictly
from docstore.language.values import MISSING, Array, Doc, Expression
from mapreduce.errors import brief, codes, refusal, suggestion
from mapreduce.native.fields import Fields, along, union
from mapreduce.native.scalars import as_bson_scalar

Operator = Callable[[str, object, "Scope"], Expression]
"""Compiles a call, given the operator's name and its operand."""

PERMIT: Final = ".javascript"
"""The variable that holds the permission to run JavaScript. No expression can name or set it."""

_RANDOM: Final = frozenset({"$rand", "$sample", "$function", "$accumulator"})
_VARIABLE_NAME: Final = re.compile(r"(?:[a-z]|[^\0-\x7f])(?:\w|[^\0-\x7f])*+")


def now() -> datetime:
    moment: datetime = as_bson_scalar(datetime.now().astimezone())
    return moment


@dataclass(frozen=True)
class Scope:
    """Compiles expressions, and notes what they read.

    A variable is a cell that is set during evaluation, so only one thread at a time may
    evaluate what a scope has compiled.
    """

    operators: Mapping[str, Operator]
    variables: Mapping[str, Expression]
    reads: list[Fields] = field(default_factory=list)
    used: list[Expression] = field(default_factory=list)
    """Each variable that the compiled expressions refer to."""
    changing: tuple[Expression, ...] = ()
    """The variables that have no value until a document comes."""

    @property
    def fields(self) -> Fields:
        return union({}, *self.reads)

    @property
    def values(self) -> Doc:
        """What each variable holds now."""
        return {name: variable({}) for name, variable in self.variables.items()}

    def anew(self) -> "Scope":
        """Give a scope with the same variables, which notes what is read of other documents."""
        return replace(self, reads=[])

    def with_variables(self, names: Iterable[object]) -> tuple["Scope", list[Cell]]:
        cells = {checked_variable(name): Cell() for name in names}
        changing: tuple[Expression, ...] = (*self.changing, *cells.values())
        inner = replace(self, variables={**self.variables, **cells}, changing=changing)
        return inner, list(cells.values())

    def compile(self, spec: object) -> Expression:
        """Takes an expression as it was written, or its tree."""
        term = parse(spec, self.operators)
        if isinstance(term, Reference):
            return self._reference(term.variable, term.path)
        if not isinstance(term, Operation | list | dict):
            return Cell(term.value if isinstance(term, Literal) else term)
        reads, used = len(self.reads), len(self.used)
        expression = self._compound(term)
        varies = len(self.reads) > reads or any(each in self.changing for each in self.used[used:])
        return expression if varies or is_random(term) else _once(expression)

    def _compound(self, term: Operation | Array | Doc) -> Expression:
        if isinstance(term, Operation):
            return self.operators[term.operator](term.operator, term.operand, self)
        if isinstance(term, list):
            return ArrayOf(map(self.compile, term))
        if is_call(term):
            name, *others = term
            self.refuse_unknown(name, codes.INVALID_PIPELINE_OPERATOR)
            raise refusal(
                f"{name} must be alone in its document; move {others[0]!r} out",
                codes.OPERATOR_NOT_ALONE,
            )
        return DocumentOf({field_name(name): self.compile(term[name]) for name in term})

    def constant(self, what: str, spec: object, code: int = codes.BAD_VALUE) -> Any:
        inner = replace(self, reads=[], used=[])
        expression = inner.compile(spec)
        if inner.reads or any(each in self.changing for each in inner.used):
            raise refusal(f"{what} must be a constant, not {brief(spec)}", code)
        return expression({})

    def refuse_unknown(self, name: str, code: int) -> None:
        if name not in self.operators:
            mend = suggestion(name, self.operators)
            raise refusal(f"unknown or unsupported expression {name}; {mend}", code)

    def _reference(self, name: str, path: Path) -> Expression:
        if name in self.variables:
            self.used.append(variable := self.variables[name])
            return Field(path, variable) if path else variable
        if name in ("CURRENT", "ROOT"):
            self.reads.append(along(path))
            return Field(path)
        if name in ("REMOVE", "NOW"):
            return Field(path, Cell(now() if name == "NOW" else MISSING))
        names = (*self.variables, "CURRENT", "NOW", "REMOVE", "ROOT")
        known = [f"$${each}" for each in names if each != PERMIT]
        raise refusal(
            f"there is no variable $${name}; {suggestion(f'$${name}', known)}",
            codes.UNDEFINED_VARIABLE,
        )


def is_call(spec: object) -> bool:
    first = next(iter(spec), "") if isinstance(spec, dict) else ""
    return first.startswith("$") and first not in DBREF_FIELDS


def is_random(spec: object) -> bool:
    """Whether an expression or a pipeline may answer the same input in two ways."""
    if isinstance(spec, Operation):
        return spec.operator in _RANDOM or is_random(spec.operand)
    if isinstance(spec, dict):
        return not _RANDOM.isdisjoint(spec) or any(map(is_random, spec.values()))
    return isinstance(spec, list) and any(map(is_random, spec))


def _once(expression: Expression) -> Expression:
    """Evaluate a constant only when it is first needed: it may fail in a branch never taken."""
    value = cache(lambda: expression({}))
    return lambda document: value()


def field_name(name: object) -> str:
    if type(name) is not str or len(split_strictly(name)) > 1:
        raise refusal(
            f"{brief(name)} cannot name a field here; use a string with no '.'",
            codes.DOT_IN_FIELD_NAME,
        )
    return name


def checked_variable(name: object) -> str:
    if type(name) is not str or not _VARIABLE_NAME.fullmatch(name):
        raise refusal(
            f"{brief(name)} cannot name a variable; start with a small letter, "
            "and go on with letters, digits or '_'",
            codes.FAILED_TO_PARSE,
        )
    return name
