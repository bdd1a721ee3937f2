"""CSV as people save it."""

from datetime import datetime

import pytest
from bson import Decimal128

import docstore
from docstore import BadInput, emit
from tests.support import as_dict, roomier, total

CLEAN = 'day,zip,note,price\n2009-01-31,00501,"a, ""b""\nc",1.5\n2009-02-01,12345,,2\n'
EXPECTED = [
    {"day": datetime(2009, 1, 31), "zip": "00501", "note": 'a, "b"\nc', "price": 1.5},
    {"day": datetime(2009, 2, 1), "zip": "12345", "price": 2.0},
]


@pytest.fixture
def read(tmp_path):
    def documents(text, **options):
        (tmp_path / "a.csv").write_bytes(text.encode())
        return list(docstore.scan(tmp_path / "a.csv", **options).find())

    return documents


def delimited(mark):
    return CLEAN.replace(",", mark).replace(f"a{mark}", "a,")


def dated(first, second):
    return CLEAN.replace("2009-01-31", first).replace("2009-02-01", second)


SAVED = {
    "clean": CLEAN,
    "semicolons": delimited(";"),
    "tabs": delimited("\t"),
    "declared delimiter": "sep=;\n" + delimited(";"),
    "a mark of byte order": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n2", "\r\n2"),
    "old mac": CLEAN.replace("\n2", "\r2"),
    "empty rows": "\n" + CLEAN.replace("\n2", "\n\n,,,\n2") + "\n\n",
    "a title": "Sales report\n" + CLEAN,
    "padded titles": "Sales,,,\nMade on,2020-01-01,,\n,,,\n" + CLEAN,
    "a title with a comma": "Sales, north\n\n" + CLEAN,
    "a fence": f"```csv\n{CLEAN}```\n",
    "a fence below a title": f"Here it is:\n\n```\n{CLEAN}```",
    "spaces": CLEAN.replace("day,zip,", " day , zip, "),
    "day first": dated("31/1/2009", "1/2/2009"),
    "month first": dated("1/31/09 0:00", "2/1/09 12:00 AM"),
    "dots": dated("31.01.2009", "01.02.2009"),
    "names of months": dated("31-Jan-09", '"February 1, 2009"'),
    "zones": dated("2009-01-31T01:00:00+01:00", "2009/02/01 00:00:00.000Z"),
}


@pytest.mark.parametrize("way", SAVED)
def test_any_way_of_saving_gives_the_clean_result(read, way):
    assert repr(read(SAVED[way])) == repr(EXPECTED)


@pytest.mark.parametrize(
    ("text", "message", "options", "settled"),
    [
        (
            "d\n1/1/2009\n1/2/2009",
            "line 3: '1/2/2009'.*--date-order",
            {"date_order": "mdy"},
            datetime(2009, 1, 2),
        ),
        (
            "d\n13/1/2009\n1/13/2009",
            "line 3: .*--types d:text",
            {"types": {"d": "text"}},
            "1/13/2009",
        ),
        ("a;d\nx;1\nx;1.234,5", "line 3: .*--decimal", {"decimal": ","}, 1234.5),
        ('d\n1\n"1,234"', "line 3: .*--decimal", {"decimal": "."}, 1234),
        ("a,d\nx,1\nx,2\nx,n/a", "line 4: 'n/a'.*--missing", {"missing": ["n/a"]}, None),
        ("a;d\nx;12\nx;1.234", "line 3: .*--decimal", {"decimal": ","}, 1234),
        ("d\n20-01-15", "line 2: .*--date-order", {"date_order": "ymd"}, datetime(2020, 1, 15)),
        (
            "d\nAsh\nElm, red\nOak\nFir, tall",
            "line 1: .*--delimiter",
            {"delimiter": "|"},
            "Fir, tall",
        ),
        ("Sales,north\n\na,d\nx,y", "line 1: .*--header-line 3", {"header_line": 3}, "y"),
        ("a,d\nx,1\ny,2\nTotal,3\n", "line 4: .*--footer-lines", {"footer_lines": 1}, 2),
        ("```\na,d\nx,1\ny,2\nSum,3\n```", "line 5: .*--footer-lines 2", {"footer_lines": 2}, 2),
        ("See:\n```\na,d\nx,1\ny,2\n```\nBye", "line 1: .*--header-line", {"header_line": 3}, 2),
        ("a,d\nx,1\ny,2\n\nMade today", "line 5: .*--footer-lines", {"footer_lines": 0}, None),
        (
            "d\n1.5\n9007199254740993",
            "line 3: .*--types",
            {"types": {"d": "text"}},
            "9007199254740993",
        ),
        ("x,1\ny,2", "line 1: .*--fields", {"fields": ["a", "d"]}, 2),
        ("d,2020\nx,2", "line 1: .*--header-line 1", {"header_line": 1}, "x"),
        ("d,d\n1,2", "2 columns.*--fields", {"header_line": 1, "fields": ["a", "d"]}, 2),
        (
            "a,d\n1,2\n1,2\n1,2,3",
            "line 4: .*3 cells",
            {"header_line": 1, "fields": ["a", "b", "d"]},
            3,
        ),
    ],
)
def test_an_ambiguous_file_stops_and_names_the_option(read, text, message, options, settled):
    with pytest.raises(BadInput, match=message):
        read(text)
    assert read(text, **options)[-1].get("d") == settled


def test_a_header_line_that_is_not_found_is_refused_though_the_fields_are_named(read):
    with pytest.raises(BadInput, match="no header was found there"):
        read("a,b\nx,y\n", header_line=5, fields=["c", "d"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("title\nDune\n1984\nEmma", [{"title": "Dune"}, {"title": "1984"}, {"title": "Emma"}]),
        ("a,b\nTRUE,1.2.10", [{"a": True, "b": "1.2.10"}]),
        ("ship.city,No. 1\nOslo,-3", [{"ship": {"city": "Oslo"}, "No. 1": -3}]),
        (',a\n0,5" pipe', [{"field0": 0, "a": '5" pipe'}]),
        ("a\n10.15.07", [{"a": "10.15.07"}]),
        ("a;b\n1.234;x\n1.5;y", [{"a": 1.234, "b": "x"}, {"a": 1.5, "b": "y"}]),
        ("```csv\na\n1\n```", [{"a": 1}]),
        ('a,b\n1,"```\nx\n```\ny"', [{"a": 1, "b": "```\nx\n```\ny"}]),
        ("a,b\n", []),
        ("", []),
    ],
)
def test_small_tables(read, text, expected):
    assert read(text) == expected


def test_types_override(read):
    assert read("a,b\n007,0.10", types={"a": "int", "b": "decimal"}) == [
        {"a": 7, "b": Decimal128("0.10")}
    ]
    with pytest.raises(BadInput, match=r"line 2: 'x'.*no int"):
        read("a\nx", types={"a": "int"})


def test_an_unclosed_quote_is_an_error(read):
    with pytest.raises(BadInput, match=r"line 3: .*quote"):
        read('a,b\n1,x\n2,"y\n3,z\n')


def test_a_column_has_one_type_across_partitions_and_files(tmp_path, how):
    rows = "".join(f'{n % 2},"x\n1,y\n",5" {n}\n' for n in range(20_000))
    (tmp_path / "a.csv").write_text(f"zip,note,size\n{rows}")
    (tmp_path / "b.tsv").write_text("note\tzip\nx\t01\n")
    results = docstore.scan(tmp_path).map_reduce(
        lambda this: emit(this.zip, 1), total, **roomier(how)
    )
    assert as_dict(results) == {"0": 10_000, "01": 1, "1": 10_000}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "shop,sizes[0],sizes[1],lines[0].sku\nnorth,38,40,hat\nsouth,42,,cap\n",
            [
                {"shop": "north", "sizes": [38, 40], "lines": [{"sku": "hat"}]},
                {"shop": "south", "sizes": [42], "lines": [{"sku": "cap"}]},
            ],
        ),
        ("a[1],n,a[0]\n2,x,\n,y,", [{"a": [None, 2], "n": "x"}, {"n": "y"}]),
        ("a.m[0][0],a.m[0][1],my tags[0]\n1,2,x", [{"a": {"m": [[1, 2]]}, "my tags": ["x"]}]),
        ("people[2020],kg [0]\n1,2", [{"people[2020]": 1, "kg [0]": 2}]),
        ("a,a[0],b.c,b[0]\n1,2,3,4", [{"a": 1, "a[0]": 2, "b.c": 3, "b[0]": 4}]),
    ],
)
def test_indexed_columns_make_arrays(read, text, expected):
    assert read(text) == expected


def column(read, cells, **options):
    text = "item,v\n" + "".join(f'x,"{cell}"\n' for cell in cells.split("|"))
    return [each.get("v") for each in read(text, **options)]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("$30.50|-$5|($5.00)|$-1|$ .5|$05", {}, [30.5, -5.0, -5.0, -1.0, 0.5, 5.0]),
        ("30,50 €|1.200 €|-1€", {"decimal": ","}, [30.5, 1200.0, -1.0]),
        ("$1,234.50", {"decimal": "."}, [1234.5]),
        ("USD 5|6 USD", {}, [5, 6]),
        ("£5|£6", {}, [5, 6]),
        ("R$5|R$ 6", {}, [5, 6]),
        ("12%|-3 %", {}, [12, -3]),
        ("12.5 kg|1000kg", {}, [12.5, 1000.0]),
        ("1 day|2 days", {}, [1, 2]),
        ("5.00-|\u22122.5|1.5", {}, [-5.0, -2.5, 1.5]),
        ("(5.00)|1.5", {}, [-5.0, 1.5]),
        ("$5|0", {"types": {"v": "float"}}, [5.0, 0.0]),
        ("$0.10", {"types": {"v": "decimal"}}, [Decimal128("0.10")]),
        ("$5|€6", {"types": {"v": "text"}}, ["$5", "€6"]),
        ("12B|1990s|SKU 5|10 Elm|(1)", {}, ["12B", "1990s", "SKU 5", "10 Elm", "(1)"]),
    ],
)
def test_a_column_of_amounts_is_numbers(read, cells, options, expected):
    assert repr(column(read, cells, **options)) == repr(expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("$5|€6", "different currencies or units"),
        ("5 kg|500g", "different currencies or units"),
        ("12%|0.5", "no unit.*--types v:float"),
        ("$5|$1,234", "--decimal"),
        ("$5|$1.2M", "no plain amount"),
        ("$5|free", "--missing"),
    ],
)
def test_doubtful_amounts_stop_the_read(read, cells, message):
    with pytest.raises(BadInput, match=f"line 3: .*{message}"):
        column(read, cells)
