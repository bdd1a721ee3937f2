"""The quickest reader of JSON gives what Python's own gives, or leaves the text to that."""

import json
import os
import random

import pytest
from bson import Int64, json_util

import docstore
from docstore import emit
from docstore.backends.files.json_to_bson import json_to_bson
from docstore.backends.files.native import revived
from docstore.syntax.extended_json import revive
from mapreduce.errors import BadInput
from mapreduce.native import read_bson
from tests.fuzzing import ODD_JSON, json_seeds, mutated
from tests.support import exactly, roomier, total

ROUNDS = int(os.environ.get("ROUNDS", "4"))


def by_python(text):
    decoder, documents, text = json.JSONDecoder(), [], text.decode()
    while text := text.lstrip(" \t\r\n"):
        document, end = decoder.raw_decode(text)
        documents.append(document)
        text = text[end:]
    return documents


def test_damaged_and_whole_texts_are_read_as_python_reads_them():
    chance, seeds, taken = random.Random(0), json_seeds(), 0
    texts = seeds + [mutated(chance, seeds, ODD_JSON) for _ in range(5000 * ROUNDS)]
    for text in texts:
        if (data := json_to_bson(text, None, False)) is not None:
            expected = revived(by_python(text), revive)
            assert exactly(read_bson(data, is_from_text=True)) == exactly(expected), text
            taken += 1
        if (data := json_to_bson(text, ["a", "_id"], False)) is not None:
            whole = by_python(text.decode(errors="replace").encode())
            kept = [{name: each[name] for name in each if name in ("a", "_id")} for each in whole]
            assert exactly(read_bson(data, is_from_text=True)) == exactly(revived(kept, revive)), (
                text
            )
    assert taken > len(texts) / 20


def test_every_float_is_the_nearest():
    chance = random.Random(0)
    numbers = [chance.random() * 10.0 ** chance.randint(-320, 308) for _ in range(5000)]
    texts = [*map(repr, numbers), *(f"{each:.{chance.randint(0, 17)}e}" for each in numbers)]
    texts += [f"-{chance.random() * 1000:.{chance.randint(1, 14)}f}" for _ in numbers]
    data = json_to_bson(f'{{"a": [{", ".join(texts)}]}}'.encode(), None, False)
    assert read_bson(data)[0]["a"] == list(map(float, texts))


@pytest.mark.parametrize(
    "options", [json_util.RELAXED_JSON_OPTIONS, json_util.CANONICAL_JSON_OPTIONS]
)
def test_a_compiled_job_reads_an_export_and_hands_nothing_back(tmp_path, options):
    [document] = by_python(b'{"_id": {"$oid": "5f0000000000000000000001"}}')
    document = json_util.loads(json.dumps(document | {"d": {"$date": "2020-03-01T01:02:03.5Z"}}))
    document |= {"caf\u00e9": [1, 2.5, "\U0001f600\n", None, True, {"x": Int64(3)}]}
    (path := tmp_path / "c.jsonl").write_text(json_util.dumps(document, json_options=options))
    response = docstore.scan(path).map_reduce(
        lambda this: emit(this._id, [this.d, this["caf\u00e9"]]), None, None, True, verbose=True
    )
    assert response["handedBack"] == 0
    assert response["results"] == [
        {"_id": document["_id"], "value": [document["d"], document["caf\u00e9"]]}
    ]


def test_a_large_integer_stays_plain_and_counts_as_a_long(tmp_path, how):
    (path := tmp_path / "c.jsonl").write_text('{"n": 5000000000}\n{"n": 5}\n')
    scan = docstore.scan(path)
    results = scan.map_reduce(lambda this: emit(0, this.n), lambda key, values: values, **how)
    assert exactly(results[0]["value"]) == exactly([5000000000, 5])
    assert [scan.find_one({"n": {"$type": each}})["n"] for each in ("long", "int")] == [
        5000000000,
        5,
    ]


def test_a_bad_line_among_many_is_named_or_skipped(tmp_path, copied):
    lines = ['{"k": 1, "unread": "some words to fill the file"}'] * 60_000
    lines[40_000] = '{"k": 1, "unread": tru}'
    (path := tmp_path / "c.jsonl").write_text("\n".join(lines))
    job = lambda this: emit(this.k, 1), total
    with pytest.raises(BadInput, match="line 40001"):
        docstore.scan(path).map_reduce(*job, **roomier(copied))
    with pytest.warns(docstore.SkippedWarning):
        results = docstore.scan(path).map_reduce(*job, on_error="skip", **roomier(copied))
    assert results == [{"_id": 1, "value": 59_999}]


@pytest.mark.parametrize("unread", [b"18446744073709551615", b'{"$date": "soon"}', b'"\xff"'])
def test_a_failure_is_traced_past_a_value_that_the_job_does_not_read(tmp_path, unread, copied):
    lines = [b'{"k": 1, "unread": %b}' % unread] * 2000
    lines[1500] = lines[1500].replace(b"1", b"0", 1)
    (path := tmp_path / "c.jsonl").write_bytes(b"\n".join(lines))
    with pytest.raises(docstore.JobError, match="line 1501"):
        docstore.scan(path).map_reduce(lambda this: emit(1 / this.k, 1), total, **copied)
