"""The update operators. Each compiles its operand to a function from a field's old value."""

import operator
from collections.abc import Callable
from datetime import UTC
from functools import partial
from typing import Final, NamedTuple

from bson import Int64, Regex, Timestamp

from docstore.language.clauses import TOP_LEVEL_OPERATORS, parse_filter
from docstore.language.expressions.scope import is_call, now
from docstore.language.filters import compile_clause
from docstore.language.numbers import fitted, plus, times
from docstore.language.operands import mismatch, options_of
from docstore.language.operators import one_of
from docstore.language.sorts import element_sorter
from docstore.language.values import (
    MISSING,
    Array,
    Doc,
    Number,
    Predicate,
    is_number,
    order_of,
    unique,
    whole,
)
from mapreduce.errors import refusal

_BITWISE: Final = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


class Modifier(NamedTuple):
    change: Callable[[object], object]
    """Gives a field's new value from its old one. Either of the two may be MISSING."""
    creates: bool = True
    """Whether it makes a path that is not there."""


UNSET: Final = Modifier(lambda old: MISSING, creates=False)


def setting(value: object) -> Modifier:
    return Modifier(lambda old: value)


def _arithmetic(name: str, join: Callable[[Number, Number], Number], operand: object) -> Modifier:
    if not is_number(operand):
        raise mismatch(name, "a number", operand)

    def change(old: object) -> Number:
        if old is MISSING:
            return operand if join is plus else join(0, operand)
        if not is_number(old):
            raise mismatch(name, "a field that holds a number", old)
        new = join(old, operand)
        if isinstance(new, float) and isinstance(old, int) and isinstance(operand, int):
            raise refusal(f"{name} of {old} by {operand} overflows a long; use a double")
        return new

    return Modifier(change)


def _bounding(is_better: Callable[[bytes, bytes], bool], operand: object) -> Modifier:
    key = order_of(operand)
    return Modifier(lambda old: operand if old is MISSING or is_better(key, order_of(old)) else old)


def _current_date(operand: object) -> Modifier:
    if isinstance(operand, bool) or operand == {"$type": "date"}:
        return setting(now())
    if operand != {"$type": "timestamp"}:
        raise mismatch("$currentDate", "true, or a $type of 'date' or 'timestamp'", operand)
    return setting(Timestamp(now().replace(tzinfo=UTC), 1))


def _bit(operand: object) -> Modifier:
    masks = options_of("$bit", operand, "", " ".join(_BITWISE))
    if not masks or any(type(mask) not in (int, Int64) for mask in masks.values()):
        raise mismatch("$bit", "'and', 'or' or 'xor' with an integer", operand)

    def change(old: object) -> object:
        value = 0 if old is MISSING else old
        if type(value) not in (int, Int64):
            raise mismatch("$bit", "a field that holds an integer", old)
        for name, mask in masks.items():
            value = fitted(_BITWISE[name](value, mask), value, mask)
        return value

    return Modifier(change)


def _of_array(name: str, change: Callable[[Array], Array], creates: bool) -> Modifier:
    def checked(old: object) -> Array:
        old = [] if old is MISSING else old
        if type(old) is not list:
            raise mismatch(name, "a field that holds an array", old, 1)
        return change(old)

    return Modifier(checked, creates)


def _each(name: str, operand: object, others: str = "") -> Doc:
    if not isinstance(operand, dict) or "$each" not in operand:
        return {"$each": [operand]}
    if type(operand["$each"]) is not list:
        raise mismatch(name, "an array for $each", operand["$each"])
    return options_of(name, operand, "$each", others)


def _push(operand: object) -> Modifier:
    given = _each("$push", operand, "$position $sort $slice")
    for name in given.keys() & {"$position", "$slice"}:
        if whole(given[name]) is None:
            raise mismatch("$push", f"a whole number for {name}", given[name])
    position, kept = whole(given.get("$position")), whole(given.get("$slice"))
    sort = element_sorter(given["$sort"]) if "$sort" in given else list

    def change(old: Array) -> Array:
        at = len(old) if position is None else position
        new = sort([*old[:at], *given["$each"], *old[at:]])
        return new[kept:] if kept and kept < 0 else new[:kept]

    return _of_array("$push", change, creates=True)


def _add_to_set(operand: object) -> Modifier:
    added = unique(_each("$addToSet", operand)["$each"])

    def change(old: Array) -> Array:
        present = unique(old)
        return [*old, *(added[key] for key in added if key not in present)]

    return _of_array("$addToSet", change, creates=True)


def _pop(operand: object) -> Modifier:
    if whole(operand) not in (1, -1):
        raise mismatch("$pop", "1 for the last element or -1 for the first", operand)
    return _of_array("$pop", lambda old: old[:-1] if operand == 1 else old[1:], creates=False)


def _without(name: str, is_unwanted: Predicate) -> Modifier:
    return _of_array(name, lambda old: [x for x in old if not is_unwanted(x)], creates=False)


def _pull(operand: object) -> Modifier:
    if isinstance(operand, Regex) or (
        isinstance(operand, dict) and is_call(operand) and not operand.keys() & TOP_LEVEL_OPERATORS
    ):
        holds = compile_clause(parse_filter({"element": operand})).matches
        return _without("$pull", lambda element: holds({"element": element}))
    if isinstance(operand, dict):
        matches = compile_clause(parse_filter(operand)).matches
        return _without("$pull", lambda element: isinstance(element, dict) and matches(element))
    return _without("$pull", one_of([operand]).test)


def _pull_all(operand: object) -> Modifier:
    if type(operand) is not list:
        raise mismatch("$pullAll", "an array", operand)
    keys = unique(operand)
    return _without("$pullAll", lambda element: order_of(element) in keys)


MODIFIERS: Final[dict[str, Callable[[object], Modifier]]] = {
    "$set": setting,
    "$setOnInsert": setting,
    "$unset": lambda operand: UNSET,
    "$inc": partial(_arithmetic, "$inc", plus),
    "$mul": partial(_arithmetic, "$mul", times),
    "$min": partial(_bounding, operator.lt),
    "$max": partial(_bounding, operator.gt),
    "$currentDate": _current_date,
    "$bit": _bit,
    "$push": _push,
    "$addToSet": _add_to_set,
    "$pop": _pop,
    "$pull": _pull,
    "$pullAll": _pull_all,
}
