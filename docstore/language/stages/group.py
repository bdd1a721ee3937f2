"""`$group`, and the stages that are short for one."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, Final

from docstore.language.accumulators import Accumulator, compile_accumulator
from docstore.language.expressions.scope import Scope, field_name, is_call
from docstore.language.expressions.signatures import mismatch
from docstore.language.native import ArrayOf, add_pairs, columns_of, summarised
from docstore.language.stages import order
from docstore.language.stages.kinds import (
    Context,
    Documents,
    Keyed,
    Stage,
    Step,
    document_operand,
    only,
)
from docstore.language.values import Array, Doc, Expression
from mapreduce.errors import codes, refusal
from mapreduce.native import Collector, Groups

_ROWS_AT_A_TIME = 4096


@dataclass(frozen=True)
class Grouping:
    """Accumulators side by side. A document gives a row of their inputs."""

    key: Expression
    accumulators: dict[str, Accumulator]

    @classmethod
    def of(cls, key: Expression, outputs: Doc, scope: Scope) -> "Grouping":
        return cls(
            key,
            {field_name(name): compile_accumulator(name, outputs[name], scope) for name in outputs},
        )

    def feed(self, documents: Documents, pairs: Collector) -> None:
        inputs = [each.input for each in self.accumulators.values()]
        add_pairs(
            pairs.add, self.key, inputs[0] if len(inputs) == 1 else ArrayOf(inputs), documents
        )

    def fold(self, rows: Iterable[Any]) -> tuple[Array, ...]:
        folds = [each.fold for each in self.accumulators.values()]
        rest, folded = iter(rows), tuple[Array, ...]([] for _ in folds)
        # What does not shrink, such as $push, takes ever more rows, to keep the time linear.
        while some := list(islice(rest, _ROWS_AT_A_TIME + sum(map(_length, folded)))):
            columns = columns_of([folded, *some], len(folds))
            folded = tuple(fold(column) for fold, column in zip(folds, columns, strict=True))
        return folded

    def finish(self, groups: Groups) -> Documents:
        results = tuple(each.result for each in self.accumulators.values())
        return summarised(groups, tuple(self.accumulators), results, self.fold)


def _length(column: Array) -> int:
    return len(column[0]) if len(column) == 1 and type(column[0]) is list else len(column)


def keyed(grouping: Grouping, scope: Scope) -> Keyed:
    return Keyed(grouping.feed, grouping.finish, only(scope.fields), grouping.fold)


def _group(operand: Any, context: Context) -> list[Step]:
    outputs = dict(document_operand(operand, context))
    if "_id" not in outputs:
        raise refusal(
            "a group needs an _id; for one group of all, use None", codes.GROUP_WITHOUT_ID
        )
    key = outputs.pop("_id")
    if isinstance(key, dict) and not is_call(key):
        if any(type(each) in (bool, int, float) for each in key.values()):
            raise mismatch("a group's _id", "expressions such as '$name', or $literal", key)
        if len(key) == 1:  # As on a server, a lone part is null where it is missing.
            key = {name: {"$ifNull": [key[name], None]} for name in key}
    return [keyed(Grouping.of(context.scope.compile(key), outputs, context.scope), context.scope)]


def _count(operand: Any, context: Context) -> list[Step]:
    if operand == "_id":
        raise mismatch("$count", "a name other than _id", operand)
    stages = [{"$group": {"_id": None, field_name(operand): {"$sum": 1}}}, {"$unset": "_id"}]
    return list(context.compile(stages, context.scope).steps)


def checked_key(name: str, key: Any) -> Any:
    if not is_call(key) and not (type(key) is str and key.startswith("$")):
        raise mismatch(name, "a path such as '$name', or an expression", key)
    return key


def _sort_by_count(operand: Any, context: Context) -> list[Step]:
    group = _group({"_id": checked_key(context.name, operand), "count": {"$sum": 1}}, context)
    return [*group, *order.sort({"count": -1}, context)]


STAGES: Final[dict[str, Stage]] = {
    "$group": _group,
    "$count": _count,
    "$sortByCount": _sort_by_count,
}
