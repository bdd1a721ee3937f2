"""Put a job's results into a table."""

from bson import ObjectId

from docstore.backends.seams import Commit, MergeRule
from docstore.language.paths import value_at
from docstore.language.values import is_null
from docstore.store.indexes import ID_INDEX, Index
from docstore.store.table import Table
from docstore.store.writer import Writer
from mapreduce.data.encoding import encode
from mapreduce.errors import brief, codes, refusal
from mapreduce.native import key_bytes, plain, read_bson, split_bson


def index_for(table: Table | None, rule: MergeRule) -> Index:
    for index in (ID_INDEX, *(table.indexes if table else ())):
        is_unique = index is ID_INDEX or index.spec.get("unique")
        if (
            is_unique
            and "partialFilterExpression" not in index.spec
            and {*index.paths} == {*rule.on}
        ):
            return index
    raise refusal(
        f"$merge needs a unique index on {', '.join(rule.on)}; create one",
        codes.MERGE_WITHOUT_INDEX,
    )


def merge(writer: Writer, block: bytes, commit: Commit) -> None:
    table = writer.table
    index = index_for(table, commit.rule)
    bodies, documents = split_bson(block), read_bson(block, index.fields)
    if commit.mode == "replace":
        writer.insert([key_bytes(each["_id"]) for each in documents], bodies)
        return
    for body, found in zip(bodies, documents, strict=True):
        values = [value_at(found, path) for path in index.paths.values()]
        if index is not ID_INDEX and any(is_null(each) or type(each) is list for each in values):
            raise refusal(
                f"$merge cannot be on a missing, null or array {commit.rule.on}",
                codes.BAD_MERGE_KEY,
            )
        key = b"".join(map(key_bytes, values))
        if row := table.get(key, index):
            position, old = row
            writer.replace(position, old, commit.fold(old, body) if commit.fold else body)
        elif commit.rule.unmatched == "fail":
            wanted = (
                f"{name} {brief(each)}" for name, each in zip(index.paths, values, strict=True)
            )
            raise refusal(
                f"$merge found no document with {' and '.join(wanted)}",
                codes.MERGE_STAGE_NO_MATCHING_DOCUMENT,
            )
        elif commit.rule.unmatched == "insert":
            if index is not ID_INDEX:
                document = {"_id": ObjectId(), **plain(read_bson(body)[0])}
                values, body = [document["_id"]], encode(document)
            writer.insert([key_bytes(values[0])], [body])
