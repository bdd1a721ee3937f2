"""Translate the steps up to a group as a map, and the group's accumulators as a reduce.

No document is built between the steps. Each field that a step sets is a variable.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final

from docstore.language.compiled.expressions import MISSING, Terms, document
from docstore.language.paths import Path
from docstore.language.sieve import Clauses
from docstore.language.stages.outlines import Filtering, Grouping, Outline, Reshaping, Unwinding
from mapreduce.functions.compiled.building import Builder, Uncompilable
from mapreduce.native.machine import Kind
from mapreduce.native.machine.tree import (
    DOCUMENT,
    KEY,
    NONE,
    UNSET,
    VALUES,
    Node,
    assign,
    constant,
    is_kind,
    node,
)

_ROW_IS_LISTED: Final = ("$push", "$addToSet")
_PLAIN_INPUTS: Final = (
    "$sum",
    "$avg",
    "$min",
    "$max",
    "$first",
    "$last",
    "$stdDevPop",
    "$stdDevSamp",
)


@dataclass(frozen=True)
class _Shape:
    """The document as the steps so far have left it."""

    builder: Builder
    values: Mapping[str, object]
    fields: Mapping[str, Node] = field(default_factory=dict)
    has_others: bool = True
    """Whether the input's other fields are still there."""

    def start(self, path: Path) -> tuple[Node, Path]:
        if not path:
            if self.fields or not self.has_others:
                raise Uncompilable("has $$ROOT after a stage that changes it")
            return DOCUMENT, ()
        if path[0] in self.fields or not self.has_others:
            return self.fields.get(path[0], MISSING), path[1:]
        return self.builder.remembered(node("$field", DOCUMENT, value=path[:1])), path[1:]

    def translated(self, term: object) -> Node:
        return Terms(self.builder, self.start, self.values, {}).translated(term)


Rest = Callable[[_Shape], Node]
"""Translates the steps that follow."""


def mapping(
    builder: Builder, outlines: Sequence[tuple[str, Outline | None]], values: Mapping[str, object]
) -> Node:
    """Each outline has its step's label, and the last is a group's. A refusal names the label."""

    def from_step(index: int, shape: _Shape) -> Node:
        label, outline = outlines[index]
        try:
            with builder.within(0):
                return _step(outline, shape, lambda later: from_step(index + 1, later))
        except Uncompilable as refusal:
            refusal.place = refusal.place or label
            raise

    return from_step(0, _Shape(builder, values))


def _step(outline: Outline | None, shape: _Shape, rest: Rest) -> Node:
    match outline:
        case Filtering(clause):
            test = Clauses(shape.builder, shape.translated).test(clause, shape.start)
            return node("if", test, rest(shape), NONE)
        case Reshaping(kept, dropped, computed):
            fields = dict(shape.fields) if kept is None else {x: shape.start((x,))[0] for x in kept}
            held = {name: shape.builder.variable() for name in computed}
            setting = [assign(held[name], shape.translated(computed[name])) for name in computed]
            fields |= dict.fromkeys(dropped, MISSING) | held
            later = replace(shape, fields=fields, has_others=shape.has_others and kept is None)
            return node("block", *setting, rest(later))
        case Unwinding():
            return _unwinding(outline, shape, rest)
        case Grouping(key, accumulators):
            inputs = [_input(operator, term, shape) for _, operator, term in accumulators]
            row = inputs[0] if len(inputs) == 1 else node("[]", *inputs)
            return node("emit", node("$present", shape.translated(key)), row)
    raise Uncompilable("is not compiled in this form")


def _unwinding(outline: Unwinding, shape: _Shape, rest: Rest) -> Node:
    array, element = shape.builder.variable(), shape.builder.variable()
    is_null = is_kind(array, Kind.NONE, Kind.MISSING)
    # What is no array counts as an array of itself, but for null, which may be left out.
    alone = node("[]", array)
    alone = alone if outline.keeps_empty else node("if", is_null, node("[]"), alone)
    filled = node("or", array, node("[]", MISSING)) if outline.keeps_empty else array
    elements = node("if", is_kind(array, Kind.LIST), filled, alone)
    later = rest(replace(shape, fields={**shape.fields, outline.name: element}))
    loop = node("for", elements, later, value=element.value)
    return node("block", assign(array, shape.start((outline.name,))[0]), loop)


def _input(operator: str, term: object, shape: _Shape) -> Node:
    """The same as the accumulator's own closure gives."""
    if operator == "$count":
        return constant(1)
    if operator not in (*_ROW_IS_LISTED, *_PLAIN_INPUTS):
        raise Uncompilable(f"has {operator}")
    value = shape.translated(term)
    if operator not in _ROW_IS_LISTED:
        return value if value.operation == "constant" else node("$present", value)
    return shape.builder.once(
        value, lambda held: node("if", node("is_present", held), node("[]", held), node("[]"))
    )


def reducing(builder: Builder, group: Grouping) -> Node:
    """A group's document, from its rows."""
    results = {name: _result(builder, operator, place) for name, operator, place in _placed(group)}
    return document({"_id": KEY, **results})


def folding(builder: Builder, group: Grouping) -> Node | None:
    """One row that stands for a key's rows, as `saved_states` makes it, if that is any smaller."""

    def state(operator: str, place: Node) -> Node:
        if operator in ("$sum", "$avg", "$count"):
            return node("$saved_sum", VALUES, place)
        # An extreme begins with whether it is the greatest, and the others with having a value.
        return node("()", constant(operator != "$min"), _result(builder, operator, place))

    if any(operator in _ROW_IS_LISTED for _, operator, _ in group.accumulators):
        return None
    return node("()", *(state(operator, place) for _, operator, place in _placed(group)))


def _placed(group: Grouping) -> Iterator[tuple[str, str, Node]]:
    """Each output's name, accumulator and place in a row. A lone input is the whole row."""
    for index, (name, operator, _) in enumerate(group.accumulators):
        yield name, operator, constant(index) if group.accumulators[1:] else UNSET


def _result(builder: Builder, operator: str, place: Node) -> Node:
    def input_of(row: Node) -> Node:
        return row if place is UNSET else node("item", row, place)

    def saved_or_input(row: Node) -> Node:
        state = node("item", row, constant(0) if place is UNSET else place)
        return node("if", is_kind(row, Kind.TUPLE), node("item", state, constant(1)), input_of(row))

    match operator:
        case "$sum" | "$avg" | "$min" | "$max" | "$count":
            return node(operator.replace("$count", "$sum"), VALUES, place)
        case "$first" | "$last":
            return saved_or_input(node("item", VALUES, constant(0 if operator == "$first" else -1)))
        case "$push":
            pushed, row = builder.variable(), builder.variable()
            filling = node("for", VALUES, node(".extend", pushed, input_of(row)), value=row.value)
            return node("block", assign(pushed, node("[]")), filling, pushed)
    raise Uncompilable(f"has {operator}")
