"""Replay cases recorded from a real MongoDB. As a program, record the ones with no answer yet."""

import copy
import json
import linecache
import math
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bson import Code, Decimal128, Int64, json_util
from pymongo import MongoClient
from pymongo.errors import OperationFailure

from docstore import emit

CASES = Path(__file__).parent.parent / "fixtures" / "conformance"

Case = dict[str, Any]
JSON = json_util.CANONICAL_JSON_OPTIONS.with_options(tz_aware=False, tzinfo=None)
COUNTS = ("matched_count", "modified_count", "deleted_count")


def revive(value: dict[str, Any]) -> Any:
    # json_util would read the query operator $regex as a value, and drop its siblings.
    return value if "$regex" in value else json_util.object_hook(value, JSON)


def load(path: Path) -> list[Case]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [json.loads(line, object_hook=revive) for line in lines if line]


def save(path: Path, cases: list[Case]) -> None:
    lines = (json_util.dumps(case, json_options=JSON) + "\n" for case in cases)
    path.write_text("".join(lines), encoding="utf-8")


def map_reduce(db: Any, case: Case, js: bool, by_command: bool, ours: dict[str, Any]) -> Any:
    options = copy.deepcopy(case.get("kwargs", {})) | ours
    out = options.pop("out", None)
    if js:
        functions: dict[str, Any] = {name: Code(text) for name, text in case["js"].items()}
    else:
        names: dict[str, Any] = {"emit": emit}
        # Only a function whose source can be found is compiled.
        source, file = case["python"], f"<case {case['name']}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        exec(compile(source, file, "exec"), names)
        functions = {name: names[name] for name in case["js"]}
    if by_command:
        reply = db.command("mapReduce", "c", out=out or {"inline": 1}, **functions, **options)
        return reply.get("results")
    mapper, reducer = functions.pop("map"), functions.pop("reduce")
    if out is None:
        return db.c.inline_map_reduce(mapper, reducer, **functions, **options)
    db.c.map_reduce(mapper, reducer, out, **functions, **options)
    return None


def call(db: Any, case: Case, ours: dict[str, Any]) -> Any:
    args, kwargs = copy.deepcopy((case.get("args", []), case.get("kwargs", {})))
    if "sort" in kwargs and case["call"].startswith("find"):
        kwargs["sort"] = list(kwargs["sort"].items())
    result = getattr(db.c, case["call"])(*args, **kwargs, **ours)
    if case["call"] in ("find", "aggregate"):
        return list(result)
    if case["call"].startswith("insert"):
        return None
    counts = {name: getattr(result, name) for name in COUNTS if hasattr(result, name)}
    return counts or result


def observe(
    db: Any, case: Case, js: bool = False, by_command: bool = False, **options: Any
) -> dict[str, Any]:
    """Run one case and return what it did, in the form of its `expect`."""
    for keys, rules in case.get("indexes", []):
        db.c.create_index(list(keys.items()), **rules)
    for name, documents in case["collections"].items():
        if documents:
            db[name].insert_many(copy.deepcopy(documents))
    seen: dict[str, Any] = {}
    try:
        if case["call"] == "map_reduce":
            seen["result"] = map_reduce(db, case, js, by_command, options)
        else:
            seen["result"] = call(db, case, options)
    except OperationFailure as error:
        seen["error"] = {"code": error.code, "message": str(error).split(", full error")[0][:200]}
    if "after" in case:
        seen["after"] = {name: list(db[name].find()) for name in case["after"]}
    return seen


def number_type(number: float) -> type:
    """The type that BSON gives a number: a plain `int` past 32 bits is a long."""
    if isinstance(number, float):
        return float
    return Int64 if isinstance(number, Int64) or not -(2**31) <= number < 2**31 else int


def same(got: Any, want: Any, typed: bool) -> bool:
    """Compare by value; with `typed`, the order of fields and the type of a number count too."""
    if isinstance(want, Mapping):
        return (
            isinstance(got, Mapping)
            and (list(got) == list(want) if typed else set(got) == set(want))
            and all(same(got[name], want[name], typed) for name in want)
        )
    if isinstance(want, list):
        return (
            isinstance(got, (list, tuple))
            and len(got) == len(want)
            and all(same(a, b, typed) for a, b in zip(got, want, strict=True))
        )
    if isinstance(want, bool) or isinstance(got, bool):
        return got is want
    if isinstance(want, Decimal128) and isinstance(got, Decimal128):
        return str(got) == str(want) or got.to_decimal() == want.to_decimal()
    if isinstance(want, (int, float)) and isinstance(got, (int, float)):
        if typed and number_type(got) != number_type(want):
            return False
        if isinstance(got, int) and isinstance(want, int):
            return got == want
        return math.isclose(got, want, rel_tol=1e-12) or (math.isnan(got) and math.isnan(want))
    return bool(got == want)


def same_items(got: Any, want: list[Any], typed: bool) -> bool:
    if not isinstance(got, list) or len(got) != len(want):
        return False
    left = list(got)
    for item in want:
        index = next((i for i, other in enumerate(left) if same(other, item, typed)), None)
        if index is None:
            return False
        del left[index]
    return True


def holds(case: Case, seen: dict[str, Any]) -> bool:
    expect, typed = case["expect"], case["call"] != "map_reduce"
    if ("error" in seen) != ("error" in expect):
        return False
    if "error" in expect:
        if seen["error"]["code"] != expect["error"]["code"]:
            return False
    elif isinstance(expect["result"], list) and not case.get("ordered"):
        if not same_items(seen["result"], expect["result"], typed):
            return False
    elif not same(seen["result"], expect["result"], typed):
        return False
    after = expect.get("after", {})
    return all(same_items(seen["after"][name], after[name], typed) for name in after)


def record(uri: str, path: Path) -> None:
    cases = load(path)
    with MongoClient(uri) as client:
        for case in cases:
            if "expect" not in case:
                db = client[f"conformance_{uuid.uuid4().hex}"]
                case["expect"] = observe(db, case, js=True, by_command=True)
                client.drop_database(db)
    save(path, cases)


if __name__ == "__main__":
    record(sys.argv[1], Path(sys.argv[2]))
