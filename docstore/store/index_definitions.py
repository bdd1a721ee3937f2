"""Create and drop indexes."""

from typing import Final

from docstore.language.clauses import Condition, leaves, parse_filter
from docstore.language.expressions.scope import options_of
from docstore.language.filters import compile_clause
from docstore.language.paths import split_strictly
from docstore.language.values import Doc, is_nan, is_number, is_true, order_of
from docstore.store.index_upkeep import build_index, remove_index
from docstore.store.indexes import ID_INDEX, Index
from docstore.store.table import Table
from mapreduce.errors import brief, codes, refusal, suggestion

_MOST_INDEXES: Final = 64
_MOST_FIELDS: Final = 32
_PARTIAL_OPERATORS: Final = {"$eq", "$gt", "$gte", "$lt", "$lte", "$in", "$type", "$exists"}


def checked_definition(model: Doc) -> Doc:
    """Check an `IndexModel`'s document, and give it as `list_indexes` will."""
    given = options_of(
        "an index", model, "key name", "unique sparse partialFilterExpression background v"
    )
    for name, direction in given["key"].items():
        split_strictly(name)
        if not is_number(direction) or is_nan(direction) or not direction:
            cause = f"a {brief(direction)} index on {name!r} is not supported; use 1 or -1"
            raise refusal(cause, codes.CANNOT_CREATE_INDEX)
    if len(given["key"]) > _MOST_FIELDS or type(given["name"]) is not str or given["name"] in "*":
        raise refusal(
            f"an index has a name, and up to {_MOST_FIELDS} fields", codes.CANNOT_CREATE_INDEX
        )
    spec = {"v": 2, "key": given["key"], "name": given["name"]}
    spec |= {flag: True for flag in ("unique", "sparse") if is_true(given.get(flag))}
    if (condition := given.get("partialFilterExpression")) is not None:
        if "sparse" in spec or not isinstance(condition, dict):
            raise refusal(
                "a partial index takes a filter, and is not sparse too", codes.CANNOT_CREATE_INDEX
            )
        _check_partial(condition)
        spec["partialFilterExpression"] = condition
    return spec


def _check_partial(condition: Doc) -> None:
    compile_clause(tree := parse_filter(condition))
    for clause in leaves(tree, ("$and", "$or")):
        if not isinstance(clause, Condition) or clause.operator not in _PARTIAL_OPERATORS:
            raise refusal(
                f"a partial index cannot have {brief(condition)}; use equality, ranges, $in, "
                "$type, $exists: true, $and and $or",
                codes.CANNOT_CREATE_INDEX,
            )


def create_index(table: Table, spec: Doc) -> None:
    """Build the index, unless the table already has the very same one."""
    if spec["key"] == ID_INDEX.spec["key"]:
        if len(spec) > len(ID_INDEX.spec):
            raise refusal(
                "the index on _id is always there, and takes no options",
                codes.INVALID_INDEX_SPECIFICATION_OPTION,
            )
        return
    for other in (ID_INDEX, *table.indexes):
        is_alike = order_of({**other.spec, "name": ""}) == order_of({**spec, "name": ""})
        if is_alike and other.name == spec["name"]:
            return
        if is_alike:
            raise refusal(
                f"that index is there already, under the name {other.name!r}",
                codes.INDEX_OPTIONS_CONFLICT,
            )
        if other.name == spec["name"]:
            raise refusal(
                f"another index is named {other.name!r}; drop it, or pass name=",
                codes.INDEX_KEY_SPECS_CONFLICT,
            )
    if len(table.indexes) + 1 >= _MOST_INDEXES:
        raise refusal(
            f"a collection has at most {_MOST_INDEXES} indexes; drop one", codes.CANNOT_CREATE_INDEX
        )
    build_index(table, Index(max((each.number for each in table.indexes), default=0) + 1, spec))


def drop_index(table: Table, name: object) -> None:
    """`name` may also be a document of keys, or "*" for all."""
    if name in (ID_INDEX.name, ID_INDEX.spec["key"]):
        raise refusal("the index on _id cannot be dropped", codes.INVALID_OPTIONS)
    found = [each for each in table.indexes if name in ("*", each.name) or _has_keys(each, name)]
    if not found and name != "*":
        mend = suggestion(name, [each.name for each in (ID_INDEX, *table.indexes)])
        raise refusal(f"index not found: {brief(name)}; {mend}", codes.INDEX_NOT_FOUND)
    if len(found) > 1 and name != "*":
        raise refusal(
            "several indexes have those keys; drop one by its name",
            codes.AMBIGUOUS_INDEX_KEY_PATTERN,
        )
    for index in found:
        remove_index(table, index)


def _has_keys(index: Index, keys: object) -> bool:
    return order_of(index.spec["key"]) == order_of(keys)
