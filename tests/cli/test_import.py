"""An import stores, and refuses, just what decoding and inserting each document would."""

import os
import random
import sqlite3
import sys
import uuid
from contextlib import closing

import bson
import pytest
from bson import Binary, DatetimeMS, DBRef, Decimal128, Int64, ObjectId, Regex, Timestamp

import docstore
from docstore.language.values import id_fault
from docstore.store.storable import storable, with_ids_first
from mapreduce.data.encoding import STRICT, encode, encode_as_is
from mapreduce.native import plain, read_bson
from tests import forked
from tests.fuzzing import ODD_BYTES, bson_seeds, mutated

ROUNDS = int(os.environ.get("ROUNDS", "4"))
VALUES = [
    *(Int64(1), 2**40, -0.0, "caf\xe9", b"x", Binary.from_uuid(uuid.UUID(int=5)), None, True),
    *(Decimal128("-1.50"), Decimal128("9" * 33), Timestamp(1, 2), DatetimeMS(2**60), ObjectId()),
    {"b": [1, {}], "_id": 2},
]


def nested(levels):
    return {"a": nested(levels - 1)} if levels > 1 else {}


def imported(path):
    """The exit status, and the rows that the file then has."""
    db = path.with_name("shop.db")
    done = forked.command("import", path, "--db", db)
    print(done.stderr, file=sys.stderr)  # For a test, and for the report of its failure.
    with closing(sqlite3.connect(db)) as file:
        tables = file.execute("SELECT id FROM collections").fetchall()
        queries = [f"SELECT body FROM documents_{each} ORDER BY position" for (each,) in tables]
        return done.returncode, [body for query in queries for (body,) in file.execute(query)]


def test_bson_that_is_stored_undecoded_is_what_encoding_would_give():
    chance, taken = random.Random(0), 0
    usual = [encode_as_is({"a": each, "b": [each], "_id": each}) for each in VALUES]
    assert all(storable(each, False) for each in usual)
    seeds = bson_seeds() + usual * 30
    for data in seeds + [mutated(chance, seeds, ODD_BYTES) for _ in range(10_000 * ROUNDS)]:
        if stored := storable(data, False):
            for body, document in zip(with_ids_first(stored), read_bson(data), strict=True):
                document = {"_id": read_bson(body)[0]["_id"]} | plain(document)
                assert body == encode(document, STRICT), data
                assert not id_fault(document["_id"])
            taken += 1
    assert taken > 500 * ROUNDS


@pytest.mark.parametrize("rare", [1, Regex("a"), DBRef("c", 1), nested(99)])
def test_a_dump_keeps_its_order_and_each_id_comes_first(tmp_path, rare):
    documents = [{"a": each, "_id": number} for number, each in enumerate([*VALUES, rare] * 500)]
    (path := tmp_path / "c.bson").write_bytes(b"".join(map(encode_as_is, documents)))
    assert imported(path) == (0, list(map(bson.encode, documents)))


@pytest.mark.parametrize(
    ("name", "text"),
    [("c.jsonl", '{"n": 5000000000}\n' * 9000), ("c.csv", "n\n" + "5000000000\n" * 9000)],
    ids=["json", "csv"],
)
def test_text_gets_ids_that_find_its_documents(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    _, bodies = imported(path)
    ids = [bson.decode(each)["_id"] for each in bodies]
    assert len(set(ids)) == 9000
    assert bodies == [bson.encode({"_id": each, "n": 5000000000}) for each in ids]
    with docstore.connect(tmp_path / "shop.db") as db:
        assert db.c.find_one(ids[-1]) == {"_id": ids[-1], "n": 5000000000}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        pytest.param(bson.encode({"_id": 7.0}), "duplicate key", id="a repeated _id"),
        pytest.param(bson.encode({"_id": [1]}), "cannot be an array", id="an array _id"),
        pytest.param(bson.encode({"_id": {"$a": 1}}), "leave out the '$'", id="a $ in an _id"),
        pytest.param(bson.encode(nested(101)), "past 100 levels", id="too deep"),
        pytest.param(
            bson.encode({"a": "xy"}).replace(b"xy", b"\xff\xff"), "byte 70000", id="UTF-8"
        ),
        pytest.param(bson.encode({"a": 0.5}).replace(b"\1a", b"\x14a"), "byte 70000", id="no type"),
        pytest.param(b"\3\0\0\0", "byte 70000", id="a bad length"),
    ],
)
def test_a_bad_document_in_a_dump_imports_nothing(tmp_path, capfd, bad, cause):
    good = [bson.encode({"_id": number}) for number in range(9000)]
    (path := tmp_path / "c.bson").write_bytes(b"".join([*good[:5000], bad, *good[5000:]]))
    assert imported(path) == (1, [])
    assert cause in capfd.readouterr().err


def test_a_document_that_its_new_id_makes_too_large_is_refused(tmp_path, capfd):
    (path := tmp_path / "c.bson").write_bytes(bson.encode({"a": "x" * (2**24 - 20)}))
    assert imported(path) == (1, [])
    assert "over the limit of 16 MiB" in capfd.readouterr().err


@pytest.mark.parametrize(("start", "between", "later"), [("", "\n", "{oops"), ("[", ",\n", "{}")])
def test_the_first_fault_is_the_one_named(tmp_path, capfd, start, between, later):
    """The array is never closed, which is found while earlier stretches wait to be written."""
    lines = [f'{{"_id": {number}}}' for number in range(9000)]
    lines[8400], lines[-1] = lines[0], later
    (path := tmp_path / "c.json").write_text(start + between.join(lines))
    assert imported(path) == (1, [])
    assert "line 8401" in capfd.readouterr().err
