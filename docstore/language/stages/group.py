"""`$group`, and the stages that are short for one."""

from functools import partial
from typing import Final

from docstore.language.accumulators import compile_accumulator
from docstore.language.expressions.scope import Scope, field_name, is_call
from docstore.language.expressions.signatures import mismatch
from docstore.language.native import ArrayOf, add_pairs
from docstore.language.native_states import group_documents, saved_states
from docstore.language.stages import order
from docstore.language.stages.kinds import Context, Documents, Keyed, Stage, Step, only
from docstore.language.values import Doc, Expression
from mapreduce.errors import codes, refusal
from mapreduce.native import Collector


def group_step(key: Expression, outputs: Doc, scope: Scope) -> Keyed:
    """Each document sends its key a row, which holds an input for each accumulator."""
    names = tuple(map(field_name, outputs))
    accumulators = [compile_accumulator(name, outputs[name], scope) for name in names]
    starts = tuple(each.start for each in accumulators)
    row = accumulators[0].input if len(names) == 1 else ArrayOf(each.input for each in accumulators)

    def feed(documents: Documents, pairs: Collector) -> None:
        add_pairs(pairs.add, key, row, documents)

    finish = partial(group_documents, names, starts)
    return Keyed(feed, finish, only(scope.fields), partial(saved_states, starts))


def _group(operand: object, context: Context) -> list[Step]:
    outputs = dict(context.document(operand))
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
    return [group_step(context.scope.compile(key), outputs, context.scope)]


def _count(operand: object, context: Context) -> list[Step]:
    if operand == "_id":
        raise mismatch("$count", "a name other than _id", operand)
    stages = [{"$group": {"_id": None, field_name(operand): {"$sum": 1}}}, {"$unset": "_id"}]
    return list(context.compile(stages, context.scope).steps)


def checked_key(name: str, key: object) -> object:
    if not is_call(key) and not (type(key) is str and key.startswith("$")):
        raise mismatch(name, "a path such as '$name', or an expression", key)
    return key


def _sort_by_count(operand: object, context: Context) -> list[Step]:
    group = _group({"_id": checked_key(context.name, operand), "count": {"$sum": 1}}, context)
    return [*group, *order.sort({"count": -1}, context)]


STAGES: Final[dict[str, Stage]] = {
    "$group": _group,
    "$count": _count,
    "$sortByCount": _sort_by_count,
}
