"""Feed mutated input to the parsers: `python -m tests.fuzzing TARGET SECONDS [SEED]`.

A parser may refuse an input in its own way. Anything else that it raises is a finding, and so is
whatever AddressSanitizer reports. `make fuzz` runs this on a build with that.
"""

import random
import sys
import time
from contextlib import suppress
from pathlib import Path

import bson
from bson import json_util
from bson.errors import InvalidBSON
from pymongo.errors import OperationFailure

import docstore
from docstore.backends.files.native import after_last_bson, after_last_json
from docstore.language.clauses import parse_filter
from docstore.language.sieve import Sieve
from docstore.syntax import loose_json
from mapreduce.native import (
    Collector,
    Groups,
    key_bytes,
    nests_deeper,
    read_bson,
    read_results,
    read_values,
    split_bson,
    write_values,
)
from mapreduce.native.fields import EACH
from tests.conformance import CASES, load

FIELDS = [None, {}, {"a": None, "_id": None}, {"a": {"b": None}, "v": {EACH: {"x": None}}}]
SIEVE = Sieve(parse_filter({"a.b": {"$gt": 1}, "_id": {"$in": ["a", 2]}}))
ODD_BYTES = [b"\0", b"\xff", b"\x80", b"\x7f", b"\xff\xff\xff\x7f", b"\xff" * 9, b"\5\0\0\0\0"]
ODD_TEXT = "{ } [ ] ( ) , : ' \" \\ / /* // $ new -1e999 \\u \\ud800 $date $oid $binary $regex 9"


class NoPickle:
    """Unpickling random bytes would run them."""

    def dumps(self, value):
        return b""

    def loads(self, data):
        return None


def recorded():
    return [case for path in sorted(CASES.glob("*.jsonl")) for case in load(path)]


def document_lists():
    return [each for case in recorded() for each in case["collections"].values() if each]


def bson_seeds():
    return [b"".join(map(bson.encode, each[:3])) for each in document_lists()]


def read_as_bson(data):
    after_last_bson(data)
    after_last_json(data)
    for read in split_bson, SIEVE.judge, lambda data: nests_deeper(data, 3):
        with suppress(InvalidBSON):
            read(data)
    for fields in FIELDS:
        with suppress(InvalidBSON):
            key_bytes(read_bson(data, fields))


def run_seeds():
    seeds = []
    for documents in map(read_bson, bson_seeds()):
        pairs = Collector(lambda blocks: b"".join(block for _, block in blocks), 10**9, NoPickle())
        for document in documents:
            for name, value in document.items():
                pairs.add(value, name)
                pairs.add(name, value)
        seeds += [*pairs.finish(), *write_values(documents, NoPickle(), 10**9)]
    return seeds


def read_as_run(data):
    for read in (
        lambda: list(Groups([[data], [data]], b"", None, 10**9, NoPickle(), None)),
        lambda: list(Groups([[data, data]], b"\x1e", b"\x50", 0, NoPickle(), list)),
        lambda: read_values(data, NoPickle()),
        lambda: read_results(data, NoPickle()),
    ):
        with suppress(ValueError, TypeError, ArithmeticError):
            read()


def query_seeds():
    texts = [json_util.dumps(case["args"][0]) for case in recorded() if case.get("args")]
    calls = "ISODate('2020-03-01') NumberLong(5) NumberDecimal('1.5') BinData(0,'YQ==') /^a+/i"
    calls += (
        f" ObjectId('{'a' * 24}') Timestamp(1,2) UUID('{'a' * 32}') MinKey() Date(5) NumberInt(3)"
    )
    texts += [f"{{a: {{$in: [{call}, 'x', -1.5e3]}}}} // why" for call in calls.split() * 20]
    return [text.encode() for text in texts]


def read_as_query(data):
    with suppress(OperationFailure):
        if isinstance(query := loose_json.loads(data.decode(errors="surrogateescape")), dict):
            docstore.scan([{"a": [1, "a", {"b": None}]}]).find_one(query)


TARGETS = {
    "bson": (bson_seeds, ODD_BYTES, read_as_bson),
    "runs": (run_seeds, ODD_BYTES, read_as_run),
    "query": (query_seeds, ODD_TEXT.encode().split(), read_as_query),
}


def mutated(chance, seeds, oddities):
    data = bytearray(chance.choice(seeds))
    for _ in range(chance.choice([1, 1, 2, 4])):
        at, other = chance.randrange(len(data) + 1), chance.choice(seeds)
        start = chance.randrange(len(other))
        new = chance.choice(
            [
                chance.randbytes(1),
                bytes([chance.randrange(20)]),
                chance.choice(oddities),
                chance.choice(oddities) * chance.choice([0, 2, 300]),
                other[start : start + chance.randrange(30)],
            ]
        )
        data[at : at + chance.choice([len(new), len(new), 0, 1, len(data)])] = new
    return bytes(data)


def inputs(target, seed):
    make_seeds, oddities, _ = TARGETS[target]
    chance, seeds = random.Random(seed), make_seeds()
    while True:
        yield mutated(chance, seeds, oddities)


def main(target, seconds, seed="0"):
    end, findings = time.monotonic() + float(seconds), {}
    with Path(f"last-{target}").open("wb", buffering=0) as last:
        for count, data in enumerate(inputs(target, seed)):
            if time.monotonic() > end:
                print(f"{target}: {count:,} inputs", *findings.values(), sep="\n")
                sys.exit(bool(findings))
            last.seek(0)
            last.truncate(last.write(data))  # A crash leaves its input here.
            try:
                TARGETS[target][2](data)
            except Exception as error:
                findings.setdefault((type(error), str(error)[:20]), f"{error!r:.200} on {data!r}")


if __name__ == "__main__":
    main(*sys.argv[1:])
