"""Compile a filter's tree for the machine, which judges documents before any is decoded."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any, Final

from bson import Int64, ObjectId

from docstore.language.clauses import Clause, Condition, ElementMatch, Expr, Logic, Where, leaves
from docstore.language.operators import type_names
from docstore.language.paths import Path, index_in
from docstore.language.values import INT32, is_nan, whole
from mapreduce.functions.compiled.building import Builder, Uncompilable, checked_constant
from mapreduce.native.machine import Kind, Machine, Program, Verdict
from mapreduce.native.machine.tree import DOCUMENT, Node, constant, is_kind, node

# The machine tries clauses one by one. Past this many, the closures' look-ups are quicker.
_MOST_CLAUSES: Final = 64
_SCALARS: Final = frozenset({type(None), bool, int, Int64, float, str, datetime, ObjectId})
_LESS, _EQUAL, _GREATER = 1, 2, 4
_UNSURE_OF_PASSES: Final = bytes.maketrans(bytes([Verdict.PASSES]), bytes([Verdict.UNSURE]))
_DOCUMENTS: Final = (Kind.ENCODED, Kind.DICT)
_KINDS: Final = {
    "double": Kind.FLOAT,
    "string": Kind.TEXT,
    "array": Kind.LIST,
    "objectId": Kind.OBJECT_ID,
    "bool": Kind.BOOLEAN,
    "date": Kind.DATETIME,
    "null": Kind.NONE,
    "int": Kind.INTEGER,
    "long": Kind.LONG,
}


class Sieve:
    """Holds those of a filter's top-level clauses that compile. Their operands must be valid."""

    def __init__(self, tree: Clause) -> None:
        translator, tests = Clauses(Builder(is_map=True)), []
        self.why: list[str] = []
        """What the other clauses have, which leaves them to the closures."""
        for clause in leaves(tree):
            try:
                tests.append(translator.test(clause, lambda path: (DOCUMENT, path)))
            except Uncompilable as refusal:
                if str(refusal) not in self.why:
                    self.why.append(str(refusal))
        self.has_tests = bool(tests)
        self._program = Program(_all_of(tests))

    def judge(self, data: bytes) -> bytes:
        """A `Verdict` for each of the documents, which are laid end to end."""
        verdicts = Machine(self._program).judge(data)
        return verdicts.translate(_UNSURE_OF_PASSES) if self.why else verdicts


Start = Callable[[Path], tuple[Node, Path]]
"""Where a path begins, and what is left of it from there."""


class Clauses:
    """Translates clauses, and if it has a way to translate an `expression`, `$expr` too."""

    def __init__(
        self, builder: Builder, expression: Callable[[object], Node] | None = None
    ) -> None:
        self._builder, self._expression, self._count = builder, expression, 0

    def test(self, clause: Clause, start: Start) -> Node:
        self._count += 1
        if self._count > _MOST_CLAUSES:
            raise Uncompilable(f"has over {_MOST_CLAUSES} clauses")
        value = self._builder.variable()
        match clause:
            case Logic("$and", clauses):
                return _all_of([self.test(each, start) for each in clauses])
            case Logic(operator, clauses):
                some = node("or", *(self.test(each, start) for each in clauses))
                return some if operator == "$or" else node("not", some)
            case Condition(operator, path, operand) if operator in _TESTS:
                test = _TESTS[operator](value, operand)
                return _on_path(start, path, value, test, elements=operator != "$size")
            case ElementMatch(path):
                return _on_path(start, path, value, self._has_element(value, clause), False)
            case Expr(term) if self._expression:
                return node("$truth", self._expression(term))
            case Where():
                raise Uncompilable("has $where")
        raise Uncompilable(f"has {clause.operator if isinstance(clause, Condition) else '$expr'}")

    def _has_element(self, array: Node, clause: ElementMatch) -> Node:
        element = self._builder.variable()
        test = self.test(clause.clause, lambda path: (element, path))
        if clause.is_on_fields:  # An array within the array counts as a document, in the closures.
            odd = node("and", is_kind(element, Kind.LIST), node("give_up"))
            test = node("if", is_kind(element, *_DOCUMENTS), test, odd)
        stop = node("if", test, node("return", constant(True)), constant(None))
        search = node("body", node("for", array, stop, value=element.value))
        return node("and", is_kind(array, Kind.LIST), search)


def _all_of(tests: list[Node]) -> Node:
    return tests[0] if len(tests) == 1 else node("and", *tests or [constant(True)])


def _on_path(start: Start, path: Path, value: Node, test: Node, elements: bool) -> Node:
    """With no path, the subject is an element of an array, which is judged as it stands."""
    subject, rest = start(path)
    parts = constant([each for part in rest for each in (part, index_in(part))])
    operation = "some_value_or_element" if elements and path else "some_value"
    return node(operation, subject, parts, value, test)


def _scalar(operand: object) -> object:
    if type(operand) not in _SCALARS or is_nan(operand):
        raise Uncompilable(
            f"compares with a {'NaN' if is_nan(operand) else type(operand).__name__}"
        )
    return operand


def _comparison(outcomes: int, value: Node, operand: object) -> Node:
    return node("is_within", value, constant(_scalar(operand)), constant(outcomes))


def _among(value: Node, members: list[object]) -> Node:
    """A set would take True for 1, so booleans are tested apart."""
    truths = {each for each in members if type(each) is bool}
    others = {_scalar(each) for each in members if type(each) is not bool}
    tests = (_comparison(_EQUAL, value, each) for each in truths)
    return node("or", node("is_among", value, checked_constant("$in", others)), *tests)


def _of_type(value: Node, operand: object) -> Node:
    """The machine gives up on a value of any other type, so it need not know them all."""
    names = type_names(operand)
    kinds = [_KINDS[name] for name in names if name in _KINDS]
    test = is_kind(value, *kinds, *(_DOCUMENTS if "object" in names else ()))
    if ("int" in names) == ("long" in names):
        return test
    is_small = node(
        "and", node(">=", value, constant(INT32[0])), node("<=", value, constant(INT32[-1]))
    )
    # An integer from a text file is a long if it is large.
    return node(
        "if",
        is_kind(value, Kind.INTEGER),
        is_small if "int" in names else node("not", is_small),
        test,
    )


def _of_size(value: Node, operand: object) -> Node:
    has_size = node("==", node("len", value), constant(whole(operand)))
    return node("and", is_kind(value, Kind.LIST), has_size)


_TESTS: Final[dict[str, Callable[[Node, Any], Node]]] = {
    "$eq": partial(_comparison, _EQUAL),
    "$gt": partial(_comparison, _GREATER),
    "$gte": partial(_comparison, _GREATER | _EQUAL),
    "$lt": partial(_comparison, _LESS),
    "$lte": partial(_comparison, _LESS | _EQUAL),
    "$in": _among,
    "$exists": lambda value, _: node("is_present", value),
    "$type": _of_type,
    "$size": _of_size,
}
