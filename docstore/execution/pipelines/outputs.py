"""`$out` and `$merge`, which commit as a job's `out` does."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from bson import ObjectId
from bson.errors import BSONError
from pymongo.errors import DuplicateKeyError, OperationFailure

from docstore.backends.seams import Catalog, Commit, MergeRule, Target
from docstore.language.expressions.scope import Scope
from docstore.language.expressions.variables import bindings
from docstore.language.operands import mismatch, operands_of, options_of
from docstore.language.stages import compile_reshaping
from docstore.language.stages.blame import blame
from docstore.language.values import Doc, id_fault, order_of
from mapreduce.data.cutting import joined
from mapreduce.data.encoding import encode
from mapreduce.data.partitions import BATCH_BYTES
from mapreduce.errors import Origin, Unstorable, brief, codes, refusal
from mapreduce.native import plain, read_bson

Meeting = Callable[[Doc, Doc], Doc]
"""Makes one document of an old and a new one."""


class Output(NamedTuple):
    target: Target
    commit: Commit


def compile_output(name: str, operand: object, scope: Scope, database: Catalog) -> Output:
    if name == "$out":
        return Output(_target(operand, database), Commit("replace"))
    options = operand if isinstance(operand, dict) else {"into": operand}
    given = options_of(name, options, "into", "on let whenMatched whenNotMatched")
    target = _target(given["into"], database)
    on = operands_of(given.get("on", "_id"))
    if not on or not all(type(field) is str for field in on):
        raise mismatch("on", "one or more names of fields", given["on"])
    meet = _meeting(given, scope)

    def fold(old: bytes, new: bytes) -> bytes:
        before, after = read_bson(old + new)
        result = {"_id": before["_id"], **meet(before, after)}
        if order_of(result["_id"]) != order_of(before["_id"]):
            raise refusal(
                f"$merge would change the _id {brief(before['_id'])}; unset the new one",
                codes.IMMUTABLE_FIELD,
            )
        return _stored(result)

    unmatched = given.get("whenNotMatched", "insert")
    if unmatched not in ("insert", "discard", "fail"):
        raise mismatch("whenNotMatched", "insert, discard or fail", unmatched)
    return Output(target, Commit("merge", fold, rule=MergeRule(tuple(on), unmatched)))


def _target(named: object, database: Catalog) -> Target:
    if isinstance(named, dict):
        given = options_of("a target", named, "coll", "db")
        if given.get("db", database.name) != database.name:
            database = database.sibling(given["db"])
        named = given["coll"]
    if type(named) is not str:
        raise mismatch("a target", "a collection's name", named)
    return database.target(named)


def _fail(old: Doc, new: Doc) -> Doc:
    raise DuplicateKeyError(
        f"$merge met the document with _id {brief(old['_id'])}", codes.DUPLICATE_KEY
    )


_MEETINGS: dict[str, Meeting] = {
    "merge": lambda old, new: {**old, **new},
    "replace": lambda old, new: new,
    "keepExisting": lambda old, new: old,
    "fail": _fail,
}


def _meeting(given: Doc, scope: Scope) -> Meeting:
    matched = given.get("whenMatched", "merge")
    if not isinstance(matched, list):
        if str(matched) not in _MEETINGS or "let" in given:
            raise mismatch(
                "whenMatched", f"a pipeline or, with no let, {', '.join(_MEETINGS)}", matched
            )
        return _MEETINGS[matched]
    inner, bind = bindings("let", {"new": "$$ROOT", **given.get("let", {})}, scope)
    reshape = compile_reshaping(matched, inner)

    def meet(old: Doc, new: Doc) -> Doc:
        try:
            bind(new)
            return reshape(old)
        except OperationFailure as error:
            blame(error, "whenMatched", Origin(old))
            raise

    return meet


def check_id(title: str, value: object, array_code: int = codes.INVALID_ID_FIELD) -> None:
    """Refuse a result's `_id` that a server would. `title` is what the user knows it as."""
    if fault := id_fault(value):
        code = array_code if isinstance(value, list | tuple) else codes.INVALID_ID_FIELD
        raise Unstorable(f"cannot store {title} {brief(value)}: {fault}", code)


def encode_result(document: Doc, title: Callable[[Doc], str] = brief, mend: str = "") -> bytes:
    """Encode a result of a pipeline or of a job. `title` names it in an error."""
    try:
        return encode(plain(document))
    except (BSONError, OverflowError, ValueError) as error:
        message = f"cannot store {title(document)}: {error}{mend}"
        raise Unstorable(message, codes.BAD_VALUE) from None


def _stored(document: Doc) -> bytes:
    check_id("the _id", document.get("_id"))
    return encode_result(document)


def stored_blocks(documents: Iterator[Doc], commit: Commit) -> Iterator[bytes]:
    """A document with no `_id` gets one here, unless `$merge` matches it on other fields."""

    def with_an_id(document: Doc) -> Doc:
        if "_id" not in document:
            return {"_id": ObjectId(), **document}
        if document["_id"] is None and commit.mode == "merge":
            raise refusal(
                "$merge cannot be on a null _id; give it a value with $ifNull", codes.BAD_MERGE_KEY
            )
        return document

    if commit.rule.on == ("_id",):
        documents = map(with_an_id, documents)
    return joined(map(_stored, documents), BATCH_BYTES)
