"""JSON as the shells print it."""

from datetime import datetime
from uuid import UUID

import bson
import pytest
from bson import Binary, DBRef, Decimal128, Int64, MinKey, ObjectId, Regex, Timestamp

import docstore
from docstore import BadInput, emit
from tests.backends.test_files import saved
from tests.support import listed

ID = ObjectId("650000000000000000000abc")
IDENTITY = UUID(int=5)
VALUES = {
    f'ObjectId("{ID}")': ID,
    "ISODate('2021-06-09T02:00:00.000+0200')": datetime(2021, 6, 9),
    "new Date(5)": datetime(1970, 1, 1, 0, 0, 0, 5000),
    "NumberInt(4)": 4,
    "Long('4')": Int64(4),
    'NumberLong("9007199254740993")': Int64(2**53 + 1),
    "Decimal128('1.10')": Decimal128("1.10"),
    "Double(1)": 1.0,
    "100000000000000000000": 1e20,
    "-9223372036854775809": -(2.0**63),
    "Timestamp({ t: 1, i: 2 })": Timestamp(1, 2),
    "Timestamp(1, 2)": Timestamp(1, 2),
    "Binary.createFromBase64('YQ==', 0)": b"a",
    'Binary(Buffer.from("61", "hex"), 128)': Binary(b"a", 128),
    f"UUID('{IDENTITY}')": Binary.from_uuid(IDENTITY),
    f'LUUID("{IDENTITY}")': Binary(IDENTITY.bytes, 3),
    f"DBRef('c', ObjectId('{ID}'))": DBRef("c", ID),
    r"/^[/'{]\/\d/i": Regex(r"^[/'{]\/\d", "i"),
    "MinKey()": MinKey(),
    "undefined": None,
    """`it's "}"`""": 'it\'s "}"',
    "'one\\n' +\n    'two\\x1B'": "one\ntwo\x1b",
    "{ '$numberLong': '5' }": Int64(5),
}


def test_each_value_keeps_its_type(tmp_path):
    text = "".join(f"{{ v: {each} }}\n" for each in VALUES)
    documents = docstore.scan(saved(tmp_path, "a.json", text)).find()
    assert list(map(bson.encode, documents)) == [bson.encode({"v": x}) for x in VALUES.values()]


def test_an_integer_past_64_bits_is_a_double(tmp_path):
    scan = docstore.scan(saved(tmp_path, "a.json", '{"a": 100000000000000000000}'))
    assert repr(scan.find_one()) == "{'a': 1e+20}"


def mongosh(n):
    return f"{{\n  n: Long('{n}'),\n  in: [\n    {{ s: '}}\"' }},\n    {{ s: /[{{]/ }}\n  ]\n}}"


LAYOUTS = {
    "Robo 3T": lambda rows: "".join(f"/* {n}'s */\n{row}\n\n" for n, row in enumerate(rows)),
    "Studio 3T": lambda rows: "\n// ----------\n".join(rows),
    "commas": lambda rows: ",\n".join(rows) + ",\n",
    "an array": lambda rows: "// orders\n[\n" + ",\n".join(rows) + "\n]\n// done\n",
    "one line": lambda rows: ", ".join(rows).replace("\n", ""),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("row", [mongosh, lambda n: f'{{"n": {n}}}'], ids=["shell", "strict"])
def test_a_large_file_is_cut_between_its_documents(tmp_path, layout, row):
    scan = docstore.scan(saved(tmp_path, "a.json", LAYOUTS[layout](list(map(row, range(2000))))))
    assert scan.map_reduce(lambda this: emit(0, this.n), listed)[0]["value"] == list(range(2000))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("ObjectId()", "a new value at each read"),
        ("[Object]", "EJSON.stringify"),
        ("[1, ... 5 more items]", "EJSON.stringify"),
        ("007", "for text"),
        (r'"C:\data"', "written twice"),
        ("Long('99999999999999999999')", "does not fit"),
    ],
)
def test_nothing_is_guessed(tmp_path, value, message):
    with pytest.raises(BadInput, match=f"line 2: .*{message}"):
        list(docstore.scan(saved(tmp_path, "a.json", f"{{}}\n{{ v: {value} }}\n")).find())
