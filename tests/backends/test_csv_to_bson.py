"""The native reader of CSV gives what Python's gives, or leaves the text to that."""

import os
import random
from datetime import datetime

import pytest

import docstore
from docstore import emit
from docstore.backends.files.csv.cells import shape_of
from docstore.backends.files.csv.rows import CsvStretch
from docstore.backends.files.csv.samples import samples_of
from docstore.backends.files.csv.scanner import Scanner
from mapreduce.errors import BadInput
from tests.fuzzing import ODD_CSV, csv_seeds, mutated
from tests.support import exactly, total

ROUNDS = int(os.environ.get("ROUNDS", "2"))
HEADERS = ["t n f y d", "t a.b.n a.b.f a.y d", "a.t n a.f b.y b.d", "t t.n c.f e.f d"]
OPTIONS = [{}, {"decimal": "."}, {"decimal": ","}]


def outcome(path, options, projection):
    try:
        return exactly(list(docstore.scan(path, **options).find({}, projection)))
    except BadInput as error:
        return str(error)


def test_damaged_and_whole_tables_are_read_as_python_reads_them(tmp_path, monkeypatch):
    chance, seeds, cases, read = random.Random(0), csv_seeds(), {}, 0
    for number in range(75 * ROUNDS):  # A read waits for a file that has only just been written.
        rows, names = mutated(chance, seeds, ODD_CSV), chance.choice(HEADERS).split()
        mark = ";" if rows.count(b";") > rows.count(b",") else ","
        (path := tmp_path / f"{number}.csv").write_bytes(mark.join(names).encode() + b"\n" + rows)
        kinds = dict(zip(names, ["text", "int", "float", "bool", "date"], strict=True))
        options = {"delimiter": mark, "header_line": 1, "missing": ["NA"], **chance.choice(OPTIONS)}
        cases[path] = options | {"types": chance.choice([{}, kinds])}
    for path, options in cases.items():
        projection = chance.choice([None, {"t": 1, "a": 1}, {"d": 1}])
        actual = outcome(path, options, projection)
        with monkeypatch.context() as patch:
            patch.setattr(CsvStretch, "scanner", gives_up)
            assert actual == outcome(path, options, projection), (path.read_bytes(), options)
        read += not isinstance(actual, str)
    assert read > 10 * ROUNDS


def gives_up(rows, text):
    return Scanner(b"\0", ",", len(rows.layout.names), [])


def test_cells_that_share_a_sample_have_one_shape():
    chance = random.Random(0)
    seeds = "tea|true|false|007|-12|1.234|0.5|2020-03-01 01:02:03|22nd May 2020|Mon, 5 May 20|1e5"
    seeds = [each.encode() for each in [*seeds.split("|"), "May 5, 2020", "5f0a1e", "1,234"]]
    seeds += [b"0003dfd", b"12000sec"]
    seeds += [
        each.encode() for each in ("US$5", "500kg", "USD\xa05", "\xa35", "(5.00)", "z\u0142 5")
    ]
    for _ in range(5000 * ROUNDS):
        cell = mutated(chance, seeds, ODD_CSV).decode(errors="replace").strip()
        if not cell or set(cell) & set('\0\r\n"|'):
            continue
        text = b"\n".join([*seeds, cell.encode()])
        [(before, _)] = samples_of(Scanner(b"\n".join(seeds), "|", 1, []))
        [(after, _)] = samples_of(Scanner(text, "|", 1, []))
        [sample] = [each for each in after if after[each] != before.get(each)]
        for mark in None, ".", ",":
            assert shape_of(sample, mark) == shape_of(cell, mark), (sample, cell, mark)


def test_counted_hexadecimal_ids_need_few_samples():
    text = "\n".join(f"{number:024x}" for number in range(5000)).encode()
    [(counts, _)] = samples_of(Scanner(text, ",", 1, []))
    assert [shape_of(cell, None) for cell in counts] == ["code", "word"]


def test_a_compiled_job_reads_a_table_and_hands_nothing_back(tmp_path):
    (path := tmp_path / "c.csv").write_text(
        "k,ship.city,ship.zip,n,f,ok,on,unread\n"
        '"a, ""b""",Oslo,,5000000000,1.5,TRUE,2020-03-01 01:02:03,5 May 2020\n'
    )
    scan = docstore.scan(path)
    job = lambda this: emit(this.k, [this.ship, this.n, this.f, this.ok, this.on]), None, None, True
    response = scan.map_reduce(*job, verbose=True)
    assert scan.map_reduce(*job, explain=True)["map"] == "compiled"
    assert response["handedBack"] == 0
    value = [{"city": "Oslo"}, 5000000000, 1.5, True, datetime(2020, 3, 1, 1, 2, 3)]
    assert exactly(response["results"]) == exactly([{"_id": 'a, "b"', "value": value}])


def test_a_bad_row_among_many_is_named_or_skipped(tmp_path, copied):
    lines = ["k,unread", *['1,"some words,\nto fill the file"'] * 6000]
    lines[4000] = "1,two,three"
    (path := tmp_path / "c.csv").write_text("\n".join(lines))
    job = lambda this: emit(this.k, 1), total
    with pytest.raises(BadInput, match="line 8000: this row has 3 cells"):
        docstore.scan(path).map_reduce(*job, **copied)
    with pytest.warns(docstore.SkippedWarning):
        results = docstore.scan(path).map_reduce(*job, on_error="skip", **copied)
    assert results == [{"_id": 1, "value": 5999}]
