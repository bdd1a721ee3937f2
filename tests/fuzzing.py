"""Feed mutated input to the parsers: `python -m tests.fuzzing TARGET SECONDS [SEED]`.

A parser may refuse an input in its own way. Anything else that it raises is a finding, and so is
whatever AddressSanitizer reports. `make fuzz` runs this on a build with that.
"""

import random
import sqlite3
import sys
import time
from contextlib import closing, suppress
from datetime import date
from functools import cache
from itertools import count, pairwise, product
from pathlib import Path
from tempfile import TemporaryDirectory

import bson
from bson import json_util
from bson.errors import InvalidBSON
from pymongo.errors import OperationFailure

import docstore
from docstore import counter, emit
from docstore.backends.files.csv.csv_to_bson import csv_to_bson
from docstore.backends.files.csv.samples import samples_of
from docstore.backends.files.csv.scanner import Scanner, after_last_quoted_row
from docstore.backends.files.json_records import after_last_json, json_records
from docstore.backends.files.json_to_bson import json_to_bson
from docstore.backends.files.native import after_last_bson, doubtful_bson
from docstore.language.clauses import parse_filter
from docstore.language.sieve import Sieve
from docstore.store.column_bytes import IN_ITS_ROW, ColumnWriter, assembled
from docstore.store.id_keys import id_keys
from docstore.store.storable import storable, with_ids_first
from docstore.syntax import loose_json
from docstore.syntax.printed_json import printed_value
from mapreduce.functions.compiled.building import Builder
from mapreduce.functions.compiled.python.statements import translated
from mapreduce.native import (
    Collector,
    Groups,
    chosen_bson,
    entries,
    has_path,
    key_bytes,
    nests_deeper,
    read_bson,
    read_results,
    read_values,
    split_bson,
    write_values,
)
from mapreduce.native.fields import EACH
from mapreduce.native.machine import Form, Machine, Program
from mapreduce.native.machine.tree import DOCUMENT, KEY, VALUES
from tests.conformance import CASES, load
from tests.support import first, listed

FIELDS = [None, {}, {"a": None, "_id": None}, {"a": {"b": None}, "v": {EACH: {"x": None}}}]
CLAUSES = [{"a.b": {"$gt": 1}}, {"a.0.b": "x"}, {"_id": {"$in": ["a", 2]}}, {"v": {"$size": 2}}]
SIEVE = Sieve(parse_filter({"$nor": [{"a": {"$elemMatch": {"b": {"$lt": "b"}}}}, *CLAUSES]}))
CUT = b"<cut>"
ODD_BYTES = [b"\0", b"\xff", b"\x80", b"\x7f", b"\xff\xff\xff\x7f", b"\xff" * 9, b"\5\0\0\0\0"]
ODD_JSON = [
    *rb'{ } [ ] , : " \ \u \u0061 \u0000 \ud83d \ud83d\ude00 \n - 0 .5 e9 E-400 9 true'.split(),
    *(b" ", b"\n", b"\t", b"\xc3\xa9", b"\xff", b'"a":1,', b'"$x":1,', b"Z", b"T24", b"-02-30"),
]
ODD_CSV = [
    *b'" "" , ; - + . 0 00 .5 e9 E-400 9 TRUE NA Z T :60 -02-30 st +01:00 _ /'.split(),
    *b"$ % kg USD ( )".split(),
    *(b" ", b"\n", b"\r", b"\r\n", b"\t", b"\x1c", b"\0", b"\xff", b"Mar ", b"9" * 17),
    *(each.encode() for each in "\xe9\xa0\x85\u2003\u2212\u017f\xa3\u20ac"),
]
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
    doubtful_bson(data)
    for read in (
        split_bson,
        lambda data: nests_deeper(data, 3),
        lambda data: chosen_bson(data, b"\1\0\1"),
        lambda data: has_path(data, ("a", "b", "c")),
    ):
        with suppress(InvalidBSON):
            read(data)
    for fields in FIELDS:
        with suppress(InvalidBSON):
            key_bytes(read_bson(data, fields))


def collector():
    return Collector(lambda blocks: b"".join(block for _, block in blocks), 10**9, NoPickle())


def run_seeds():
    seeds = []
    for documents in map(read_bson, bson_seeds()):
        pairs = collector()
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


def described(value):
    """Use a value of any type in the ways that read its bytes."""
    if isinstance(value, str):
        counter(value[:2])
        return value.lower().split(), value.strip()[1:-1], value.partition("a"), sorted(set(value))
    if isinstance(value, date):
        return value.isoformat(), value.isocalendar().week, value.strftime("%a %b %j")
    if isinstance(value, dict):
        return value.get("b"), dict(value), value == value.copy(), list(value.items())
    if isinstance(value, list):
        return value[::-1], value.count(1), sorted(value)
    return f"{value}"


def map_each_field(this):
    for name, value in this.items():
        emit(name, described(value))
        emit(value, name)


def map_some_fields(this):
    emit(this._id, [this.a, this.get("v")])


def reduce_each_value(key, values):
    return described(key), [described(each) for each in values]


@cache
def program_of(function, is_map):
    return Program(translated(Builder(is_map), function, [DOCUMENT] if is_map else [KEY, VALUES]))


def run_maps(data):
    with suppress(InvalidBSON):
        SIEVE.judge(data)
    for function in map_each_field, map_some_fields:
        Machine(program_of(function, is_map=True)).map(data, 0, pairs := collector())
        for run in pairs.finish():  # Whatever a program has emitted can be read.
            list(Groups([[run]], b"", None, 10**9, NoPickle(), None))


def run_reduces(data):
    for function, form in product([reduce_each_value, listed], Form):
        machine = Machine(program_of(function, is_map=False))
        with suppress(ValueError, TypeError, ArithmeticError):
            groups = Groups([[data], [data]], b"", None, 10**9, NoPickle(), None)
            while machine.reduce(groups, form, 10**9)[-1]:
                next(groups, None)  # It gave up on this one.


def columns_of(data):
    writer = ColumnWriter(len(data))
    writer.add(data, count(1, 2))
    return writer.take(), bytes(writer.states[:8])


def column_seeds():
    """The states, the rows and then the columns, with `CUT` between them."""
    seeds = []
    for data in bson_seeds():
        columns, states = columns_of(data)
        seeds.append(CUT.join([states + bytes([IN_ITS_ROW]), data, *columns.values()]))
    return seeds


def read_as_columns(data):
    states, rows, *columns = [*data.split(CUT), b""]
    for read in (
        lambda: assembled({"n" * n: x for n, x in enumerate(columns)}, states, len(data) % 3, rows),
        lambda: assembled(*columns_of(rows), 0, rows),
    ):
        with suppress(ValueError):
            read()


def state_seeds():
    """The rows of entries that an incremental job keeps, two at a time with `CUT` between them."""
    with TemporaryDirectory() as folder, docstore.connect(path := f"{folder}/a.db") as db:
        db.c.insert_many({"d": each[0]} for each in document_lists()[::20])
        db.c.map_reduce(lambda this: emit(len(this.d), this.d), first, "out", incremental=True)
        with closing(sqlite3.connect(path)) as file:
            rows = [data for (data,) in file.execute("SELECT entries FROM emitted_2")]
    return list(map(CUT.join, pairwise(rows)))


def read_as_state(data):
    old, _, new = data.partition(CUT)

    def replayed():
        entries.replay([(key_bytes(1), old), (key_bytes("a"), new)], pairs := collector())
        return list(Groups([[run] for run in pairs.finish()], b"", None, 10**9, NoPickle(), None))

    for read in (
        replayed,
        lambda: entries.cut_rows(old + new),
        lambda: entries.merged(old, new, None),
        lambda: entries.merged(old, new, entries.first_tag(new)),
        lambda: list(map(entries.keys_in, entries.without(old, [b"", new[1:3]])[1])),
        lambda: entries.count_bson(data),
    ):
        with suppress(ValueError, TypeError, ArithmeticError):
            read()


def json_seeds():
    forms = json_util.RELAXED_JSON_OPTIONS, json_util.CANONICAL_JSON_OPTIONS
    return [
        "\n".join(json_util.dumps(one, json_options=form) for one in each[:2]).encode()
        for each in document_lists()
        for form in forms
    ]


def read_as_json(text):
    for names in None, ["a", "_id"]:
        for in_array in False, True:
            read_bson(json_to_bson(text, names, in_array) or b"", is_from_text=True)


def read_as_printed(text):
    for in_array in False, True:
        assert 0 <= after_last_json(text, in_array) <= len(text)
        for start, end in json_records(text, in_array):
            assert end is None or start < end <= len(text)
            with suppress(ValueError):
                printed_value(text[start:end].decode(errors="surrogateescape"))


def import_as_bson(data):
    for is_from_text in False, True:
        if stored := storable(data, is_from_text):
            bodies = b"".join(with_ids_first(stored))
            assert id_keys(bodies) == [key_bytes(each["_id"]) for each in read_bson(bodies)]


def csv_seeds():
    """Rows of text, an integer, a float, a truth value and a date."""
    rows = [
        ["tea", "1", "2.5", "true", "2020-03-01"],
        ['"a ""b"",\nc"', "-5000000000", "-0", "FALSE", "2020-02-29T23:59:59.9999Z"],
        [" caf\xe9 ", ' "7"', "1.234", "", "1969-12-31 01:02:03"],
        ["5f0a1e", "", "1e-7", "False"],
        ["007", "0", "123456789012345", "NA", "0001-01-01T00:00:00", ""],
        ["May 5", "42", "0.125", "True", ""],
    ]
    return [
        end.join(mark.join(row) for row in (rows * 2)[start : start + 3]).encode()
        for start in range(len(rows))
        for mark, end in [(",", "\n"), (",", "\r\n"), (";", "\r")]
    ]


def read_as_csv(text):
    paths = ["t"], ["a", "b", "n"], ["a", "b", "f"], ["a", "y"], ["d"]
    columns = list(zip(count(), paths, ["text", "int", "float", "bool", "date"]))
    for mark in ",", ";", "\xa7":
        after_last_quoted_row(text, mark.encode())
        samples_of(Scanner(text, mark, 5, ["NA"]))
        for some in columns, columns[:1], columns[2::2]:
            data = csv_to_bson(Scanner(text, mark, 5, ["NA"]), some, False)
            read_bson(data or b"", is_from_text=True)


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
    "maps": (bson_seeds, ODD_BYTES, run_maps),
    "reduces": (run_seeds, ODD_BYTES, run_reduces),
    "columns": (column_seeds, ODD_BYTES, read_as_columns),
    "state": (state_seeds, ODD_BYTES, read_as_state),
    "json": (json_seeds, ODD_JSON, read_as_json),
    "csv": (csv_seeds, ODD_CSV, read_as_csv),
    "imports": (bson_seeds, ODD_BYTES, import_as_bson),
    "printed": (query_seeds, [*ODD_JSON, *ODD_TEXT.encode().split(), b"`", b"+"], read_as_printed),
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
        for done, data in enumerate(inputs(target, seed)):
            if time.monotonic() > end:
                print(f"{target}: {done:,} inputs", *findings.values(), sep="\n")
                sys.exit(bool(findings))
            last.seek(0)
            last.truncate(last.write(data))  # A crash leaves its input here.
            try:
                TARGETS[target][2](data)
            except Exception as error:
                findings.setdefault((type(error), str(error)[:20]), f"{error!r:.200} on {data!r}")


if __name__ == "__main__":
    main(*sys.argv[1:])
