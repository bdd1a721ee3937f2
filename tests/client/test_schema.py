"""What a collection holds, on every backend and however the work is divided."""

from datetime import datetime

import pytest
from bson import Int64

import docstore

ORDERS = [
    {"_id": 1, "at": datetime(2020, 1, 1), "items": [{"qty": 5}, {"qty": 1.5}], "tags": ["b", "a"]},
    {"_id": 2, "at": None, "items": [[{"qty": Int64(2)}], 7], "tags": []},
    {"_id": 3, "items": {"qty": "many"}},
]


def counts(documents, **options):
    return {row["path"]: row["count"] for row in docstore.scan(documents).schema(**options)}


def test_a_row_for_each_path(backend):
    backend.c.insert_many(ORDERS)
    rows = {row.pop("path"): list(row.values()) for row in backend.c.schema()}
    day = datetime(2020, 1, 1)
    quantities = {"int": 1, "double": 1, "long": 1, "string": 1}
    assert rows == {
        "_id": [3, {"int": 3}, {}, 1, 3, [1, 2, 3]],
        "at": [2, {"date": 1, "null": 1}, {}, day, day, [day]],
        "items": [3, {"array": 2, "object": 1}, {"object": 3, "array": 1, "int": 1}, 7, 7, [7]],
        "items.qty": [3, quantities, {}, 1.5, "many", [5, 1.5, 2]],
        "tags": [2, {"array": 2}, {"string": 2}, "a", "b", ["b", "a"]],
    }
    assert [row["path"] for row in backend.c.schema({"_id": 3})] == ["_id", "items", "items.qty"]
    assert backend.none.schema() == []


@pytest.mark.parametrize("name", ["2024-01-31", "2024-01", "17", "5f" * 12, "a@example.com"])
def test_a_name_that_is_data_is_folded(name):
    document = {"by": {name: {"n": 1}, "5": {"n": 2}, "total": 3}, "2024": 1}
    assert counts([document]) == {"by": 1, "by.*": 1, "by.*.n": 1, "by.total": 1, "2024": 1}


@pytest.mark.parametrize("count", [30, 3000])
def test_many_rare_names_are_folded_and_each_document_counts_once(count, how):
    documents = ({"by": {f"a{n}": {"to": {f"b{n}": n}}, f"c{n}": {"to": {}}}} for n in range(count))
    assert counts(documents, **how) == dict.fromkeys(["by", "by.*", "by.*.to", "by.*.to.*"], count)


def test_a_wide_record_is_not_folded():
    wide = {f"field{n}": n for n in range(300)}
    assert len(counts([{"inner": wide, **wide}] * 3)) == 601


def test_the_answer_does_not_depend_on_the_workers(collection):
    collection.insert_many({"v": [n % 7, float(n % 7)], f"f{n % 40}": str(n)} for n in range(9000))
    assert repr(collection.schema(workers=2, memory=1)) == repr(collection.schema(workers=1))


def test_a_misspelt_query_warns():
    with pytest.warns(docstore.MissingFieldWarning, match="did you mean 'items'"):
        assert docstore.scan(ORDERS).schema({"itmes": 7}) == []
