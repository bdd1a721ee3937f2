"""Sheets of workbooks."""

import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

import docstore
from docstore import BadInput, JobError, emit
from tests.support import as_dict, total

TABLE = [["item", "n"], ["tea", 1], ["jam", 2]]
DOCUMENTS = [{"item": "tea", "n": 1}, {"item": "jam", "n": 2}]


@pytest.fixture
def book(tmp_path):
    def save(name="a.xlsx", **sheets):
        workbook = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / name)
        return tmp_path / name

    return save


def read(path, **options):
    return list(docstore.scan(path, **options).find())


def test_cells_keep_their_types(book):
    cells = {
        "zip": ("00501", "00501"),
        "code": ("12", "12"),
        "whole": (3.0, 3),
        "real": (1.234, 1.234),
        "tiny": (1e-7, 1e-7),
        "ok": (True, True),
        "on": (date(2020, 1, 2), datetime(2020, 1, 2)),
        "at": (datetime(2020, 1, 2, 3, 4, 5), datetime(2020, 1, 2, 3, 4, 5)),
        "opens": (time(9, 30), "09:30:00"),
        "took": (timedelta(hours=30), 108_000_000),
        "price": ("$30.50", 30.5),
    }
    path = book(s=[list(cells), [cell for cell, _ in cells.values()]])
    assert repr(read(path)) == repr([{name: value for name, (_, value) in cells.items()}])


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([["Sales report"], [], *TABLE], {}),
        ([[], [], *([None, *row] for row in TABLE)], {}),
        ([TABLE[0], TABLE[1], [], [" "], TABLE[2]], {}),
        ([*TABLE, ["Total", 3]], {"footer_lines": 1}),
        ([[], ["a", "b"], *TABLE], {"header_line": 3}),
        (TABLE[1:], {"fields": ["item", "n"]}),
    ],
)
def test_the_table_is_found_as_in_csv(book, rows, options):
    assert read(book(s=rows), **options) == DOCUMENTS


def test_names_make_documents_and_arrays(book):
    path = book(s=[["ship.city", "sizes[0]", "x"], ["Oslo", 1.5, "2,5"]])
    assert read(path, decimal=",", types={"x": "float"}) == [
        {"ship": {"city": "Oslo"}, "sizes": [1.5], "x": 2.5}
    ]


@pytest.mark.parametrize(
    ("last", "message", "options"),
    [
        (["Total", 3], "--footer-lines 1", {"footer_lines": 1}),
        (["ale", "n/a"], "--missing 'n/a'", {"missing": ["n/a"]}),
        (["#N/A", 3], "the error #N/A.*--missing", {"missing": ["#N/A"]}),
        (["ale", 3, "note"], "past the header", {"header_line": 1, "fields": ["item", "n", "c"]}),
    ],
)
def test_a_doubtful_row_stops_and_is_named(book, last, message, options):
    path = book(Sales=[*TABLE, last])
    with pytest.raises(BadInput, match=f"a.xlsx, sheet 'Sales', row 4: .*{message}"):
        read(path)
    assert read(path, **options)[:2] == DOCUMENTS


def test_one_of_several_sheets_is_named(book):
    path = book(North=TABLE, South=TABLE[:2])
    with pytest.raises(BadInput, match=r"sheets 'North', 'South' all have data.*--sheet"):
        read(path)
    with pytest.raises(BadInput, match="did you mean South"):
        read(path, sheet="Soth")
    assert read(path, sheet="South") == DOCUMENTS[:1]
    assert read(book("empty.xlsx")) == []


def test_a_job_reads_several_workbooks(book, tmp_path):
    book("a.xlsx", s=[["zip", "n"], *([12345, 1] for _ in range(12_000))])
    book("b.xlsx", s=[["zip", "n"], ["00501", 0]])
    scan = docstore.scan(tmp_path / "*.xlsx")
    results = scan.map_reduce(lambda this: emit(this.zip, this.n), total, workers=2)
    assert as_dict(results) == {"00501": 0, "12345": 12_000}
    with pytest.raises(JobError, match=r"b\.xlsx, sheet 's', row 2"):
        scan.map_reduce(lambda this: emit(0, 1 / this.n), total)


def test_a_workbook_that_is_too_large_damaged_or_encrypted_is_refused(book):
    path = book(s=TABLE)
    (cut := path.with_name("cut.xlsx")).write_bytes(path.read_bytes()[:-100])
    with pytest.raises(BadInput, match=r"cut\.xlsx: it is no workbook, or is damaged"):
        read(cut)
    cut.write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + "EncryptedPackage".encode("utf-16-le"))
    with pytest.raises(BadInput, match="it is encrypted; save a copy with no password"):
        read(cut)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/large.xml", "")
        archive.getinfo("xl/large.xml").file_size = 300 << 20
    with pytest.raises(BadInput, match=r"256 MiB.*CSV"):
        read(path)


def test_a_workbook_that_has_lost_its_styles_does_not_give_dates_as_numbers(book):
    path = book(s=[["on"], [date(2020, 1, 2)]])
    before, _, after = path.read_bytes().rpartition(b"xl/styles.xml")
    path.write_bytes(before + b"xl/rtyles.xml" + after)
    with pytest.raises(BadInput, match=r"a\.xlsx: it cannot be read.*styles"):
        read(path)


def test_a_stray_far_cell_is_refused_before_room_is_made_for_it(book):
    workbook = openpyxl.load_workbook(path := book(s=TABLE))
    workbook["s"]["XFD1048576"].number_format = "0%"
    workbook.save(path)
    assert read(path) == DOCUMENTS
    workbook["s"]["XFD1048576"] = 1
    workbook.save(path)
    with pytest.raises(BadInput, match="column XFD and row 1048576"):
        read(path)
