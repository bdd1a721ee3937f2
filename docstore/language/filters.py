"""Compile a filter: its grammar, and the table of query operators."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Final, TypeGuard

from bson import Regex

from docstore.language.comparisons import Relation, comparison, equal, one_of
from docstore.language.conditions import (
    Condition,
    Every,
    Filter,
    Not,
    Some,
    all_of,
    any_of,
    none_of,
)
from docstore.language.expressions import new_scope
from docstore.language.expressions.scope import Scope
from docstore.language.operators import bits, exists, modulo, of_type, size
from docstore.language.paths import DBREF_FIELDS, split
from docstore.language.regexes import regex_test, with_options
from docstore.language.values import MISSING, Doc, Predicate, is_true
from mapreduce.errors import refusal, suggestion

__all__ = ["Filter", "compile_filter"]


def compile_filter(spec: Doc, scope: Scope | None = None) -> Filter:
    """Check a whole filter and compile it, so that a mistake is refused before any reading."""
    scope = scope or new_scope()
    return all_of([_clause(name, spec[name], scope) for name in spec if name != "$comment"])


def with_variables(spec: Doc, scope: Scope) -> Doc:
    """The same filter with its variables written in, to be compiled without the scope."""
    values = {
        name: "$$REMOVE" if value is MISSING else {"$literal": value}
        for name, value in scope.values.items()
        if name != "NOW"
    }
    if not values:
        return spec
    result = dict(spec)
    if "$expr" in spec:
        result["$expr"] = {"$let": {"vars": values, "in": spec["$expr"]}}
    for name in spec.keys() & {"$and", "$or", "$nor"}:
        result[name] = [with_variables(each, scope) for each in spec[name]]
    return result


def _clause(name: str, value: Any, scope: Scope) -> Filter:
    if name in TOP_LEVEL_OPERATORS:
        return TOP_LEVEL_OPERATORS[name](value, scope)
    if name in FIELD_OPERATORS:
        mend = "use $nor" if name == "$not" else f"write {{field: {{{name}: ...}}}}"
        raise refusal(f"{name} applies to a field, not to a whole filter; {mend}")
    if name.startswith("$") and name not in DBREF_FIELDS:
        raise _unknown(name, "at the top of a filter", [*TOP_LEVEL_OPERATORS, "$comment"])
    return (_operators(value, name) if _has_operators(value) else _literal(value)).on(split(name))


def _logical(
    name: str, join: Callable[[list[Filter]], Filter], operand: Any, scope: Scope
) -> Filter:
    if not (isinstance(operand, list) and operand and all(isinstance(x, dict) for x in operand)):
        raise refusal(f"{name} needs a list of one or more filters, not {operand!r}")
    return join([compile_filter(spec, scope) for spec in operand])


def _expression(operand: Any, scope: Scope) -> Filter:
    scope = scope.anew()
    evaluate = scope.compile(operand)
    return Filter(lambda document: is_true(evaluate(document)), scope.fields)


def _or(operand: Any, scope: Scope) -> Filter:
    """Equalities on one field become `$in`, which is faster and, as on the server, positional."""
    match operand:
        case [dict(first), _, *_] if len(first) == 1:
            [name] = first
            if not name.startswith("$") and all(_is_equality(spec, name) for spec in operand):
                return _clause(name, {"$in": [spec[name] for spec in operand]}, scope)
    return _logical("$or", any_of, operand, scope)


def _is_equality(spec: Any, name: str) -> bool:
    return isinstance(spec, dict) and list(spec) == [name] and not _has_operators(spec[name])


def _has_operators(value: Any) -> TypeGuard[Doc]:
    """Tell `{"$gt": 1}` from a document to compare with, which a DBRef is too."""
    if not isinstance(value, dict) or ("$ref" in value and "$id" in value):
        return False
    return bool(next(iter(value), "").startswith("$"))


def _literal(value: Any) -> Condition:
    return _regex(value) if isinstance(value, Regex) else equal(value)


def _operators(spec: Doc, field: str | None = None) -> Condition:
    return Every(list(_conditions(spec, f"on field {field!r}" if field else "in a condition")))


def _conditions(spec: Doc, place: str) -> Iterator[Condition]:
    for name, operand in spec.items():
        if name == "$options":
            if "$regex" not in spec:
                raise refusal(f"$options {place} needs a $regex beside it")
        elif name == "$regex" and "$options" in spec:
            yield _regex(with_options(operand, spec["$options"]))
        elif name in FIELD_OPERATORS:
            condition = FIELD_OPERATORS[name](operand)
            yield replace(condition, operator=name) if isinstance(condition, Some) else condition
        elif name in TOP_LEVEL_OPERATORS:
            raise refusal(f"{name} cannot be used {place}; move it to the top of the filter")
        elif name.startswith("$"):
            raise _unknown(name, place, [*FIELD_OPERATORS, "$options"])
        else:
            raise refusal(f"{name!r} is among operators {place}; give it its own dotted path")


def _unknown(name: str, place: str, known: list[str]) -> Exception:
    if name in UNSUPPORTED:
        return refusal(f"{name} is not supported; {UNSUPPORTED[name]}")
    return refusal(f"unknown operator {name} {place}; {suggestion(name, known)}")


def _range(relation: Relation, operand: Any) -> Condition:
    if isinstance(operand, Regex):
        raise refusal("a regex cannot be the bound of a range; use $regex to match it")
    return comparison(relation, operand)


def _not_equal(operand: Any) -> Condition:
    if isinstance(operand, Regex):
        raise refusal("$ne cannot take a regex; use $not")
    return Not(equal(operand))


def _in(name: str, operand: Any) -> Condition:
    if not isinstance(operand, list):
        raise refusal(f"{name} needs a list, not {operand!r}")
    if any(map(_has_operators, operand)):
        raise refusal(f"{name} takes values, not operators; use $or")
    return one_of(operand)


def _regex(pattern: Any) -> Condition:
    regex = pattern if isinstance(pattern, Regex) else with_options(pattern, "")
    return Some(regex_test(regex), operator="$regex")


def _not(operand: Any) -> Condition:
    if isinstance(operand, Regex):
        return Not(_literal(operand))
    if not isinstance(operand, dict) or not operand:
        raise refusal(f"$not needs operators or a regex, not {operand!r}; for a value, use $ne")
    return Not(_operators(operand))


def _all(operand: Any) -> Condition:
    if not isinstance(operand, list):
        raise refusal(f"$all needs a list, not {operand!r}")
    if not operand:
        return one_of([])
    leads = [next(iter(each), None) if isinstance(each, dict) else None for each in operand]
    if set(leads) == {"$elemMatch"}:
        return Every([element_match(each["$elemMatch"]) for each in operand])
    if any(lead in FIELD_OPERATORS for lead in leads):
        raise refusal("$all takes either values or $elemMatch conditions; use $and for others")
    return Every([_literal(each) for each in operand])


def element_match(operand: Any) -> Some:
    """Match an array in which one element meets every condition."""
    test = _element_test(operand)

    def index_in(value: Any) -> int | None:
        elements = value if type(value) is list else ()
        return next((index for index, element in enumerate(elements) if test(element)), None)

    return Some(
        lambda value: type(value) is list and any(map(test, value)),
        elements=False,
        index_in=index_in,
        operator="$elemMatch",
    )


def _element_test(operand: Any) -> Predicate:
    if not isinstance(operand, dict):
        raise refusal(f"$elemMatch needs a document, such as {{'$eq': {operand!r}}}")
    starts_filter = (*TOP_LEVEL_OPERATORS, "$comment", *DBREF_FIELDS)
    if _has_operators(operand) and next(iter(operand)) not in starts_filter:
        return _operators(operand).test
    if "$expr" in operand:
        raise refusal("$expr applies to a whole document; move it out of $elemMatch")
    matches = compile_filter(operand).matches

    def test(element: Any) -> bool:
        if type(element) is list:  # BSON stores an array as a document, and the server sees one.
            return matches({str(index): value for index, value in enumerate(element)})
        return isinstance(element, dict) and matches(element)

    return test


TOP_LEVEL_OPERATORS: Final[dict[str, Callable[[Any, Scope], Filter]]] = {
    "$and": partial(_logical, "$and", all_of),
    "$or": _or,
    "$nor": partial(_logical, "$nor", none_of),
    "$expr": _expression,
}

FIELD_OPERATORS: Final[dict[str, Callable[[Any], Condition]]] = {
    "$eq": equal,
    "$ne": _not_equal,
    # The operand is on the left of each relation: $gt holds when operand < value.
    "$gt": partial(_range, operator.lt),
    "$gte": partial(_range, operator.le),
    "$lt": partial(_range, operator.gt),
    "$lte": partial(_range, operator.ge),
    "$in": partial(_in, "$in"),
    "$nin": lambda operand: Not(_in("$nin", operand)),
    "$not": _not,
    "$exists": exists,
    "$type": of_type,
    "$regex": _regex,
    "$mod": modulo,
    "$all": _all,
    "$elemMatch": element_match,
    "$size": size,
    "$bitsAllSet": partial(bits, all, 1),
    "$bitsAnySet": partial(bits, any, 1),
    "$bitsAllClear": partial(bits, all, 0),
    "$bitsAnyClear": partial(bits, any, 0),
}

UNSUPPORTED: Final = {
    "$where": "use query operators or $expr, or test the document in your map function",
    "$text": "use $regex",
    "$jsonSchema": "use $type, $exists and the other query operators",
    **dict.fromkeys(
        ("$geoWithin", "$geoIntersects", "$near", "$nearSphere", "$maxDistance", "$minDistance"),
        "compare the coordinates with $gte and $lte, or test them in your map function",
    ),
}
