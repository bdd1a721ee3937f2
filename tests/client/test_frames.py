"""From documents to frames and back, and what a notebook shows."""

import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import nbclient
import nbformat
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from bson import Binary, Decimal128, Int64, ObjectId
from pymongo.errors import InvalidOperation, OperationFailure

import docstore

ID, DAY = ObjectId("650000000000000000000abc"), datetime(2020, 1, 1)


@pytest.mark.parametrize(
    ("first", "last", "column"),
    [
        (1, Int64(2**62), [1, 2**62]),
        (1, 2.5, [1.0, 2.5]),
        (2**62 + 1, 2.5, ["4611686018427387905", "2.5"]),
        (1, Decimal128("0.25"), [Decimal("1.00"), Decimal("0.25")]),
        (1, Decimal128("NaN"), ["1", "NaN"]),
        (1, 2**70, [Decimal(1), Decimal(2**70)]),
        (1, "a", ["1", "a"]),
        (1, True, ["1", "true"]),
        (None, ID, [None, str(ID)]),
        (None, Binary.from_uuid(UUID(int=5)), [None, str(UUID(int=5))]),
        (date(2020, 1, 1), DAY.replace(tzinfo=UTC), [DAY, DAY]),
        ([], (1, 2.5), [[], [1.0, 2.5]]),
        (None, [{"a": ID}, {"b": 0}], [None, [{"a": str(ID), "b": None}, {"a": None, "b": 0}]]),
        ("a", ["a"], ["a", '["a"]']),
    ],
)
def test_a_columns_type_is_settled_over_all_its_rows(first, last, column):
    values = docstore.to_arrow([{"v": first}] * 3000 + [{"v": last}])["v"].to_pylist()
    assert repr([values[0], values[-1]]) == repr(column)


def test_embedded_documents_become_dotted_columns(backend):
    backend.c.insert_many([{"_id": 1, "a": {"b": {"c": 1}}}, {"_id": 2, "a": 5, "items": 0}])
    columns = {"_id": [1, 2], "a": [None, 5], "a.b.c": [1, None], "items": [None, 0]}
    for documents in backend.c, backend.c.find(), backend.c.aggregate([{"$match": {}}]):
        assert docstore.to_arrow(documents).to_pydict() == columns
    assert docstore.to_polars(backend.c).to_dict(as_series=False) == columns
    assert docstore.to_pandas(backend.none).shape == (0, 0)


def test_pandas_keeps_integers_whole_and_lists_as_lists():
    frame = docstore.to_pandas([{"n": 2**62 + 1, "m": 1, "v": [1]}, {"m": 2}])
    assert (frame.n[0], frame.v[0], frame.m.dtype) == (2**62 + 1, [1], "int64")
    assert frame.n.isna()[1]


@pytest.mark.parametrize(
    ("documents", "error", "message"),
    [
        ([{"a.b": 1, "a": {"b": 2}}], OperationFailure, "both be the column 'a.b'"),
        ([{"a": object()}], OperationFailure, "a column cannot hold"),
        ([{"by": dict.fromkeys(map(str, range(30_000)))}], OperationFailure, "objectToArray"),
        ({"results": []}, TypeError, "pass a cursor"),
        ([1], TypeError, "each row must be a dict"),
    ],
)
def test_what_fits_no_table_is_refused(documents, error, message):
    with pytest.raises(error, match=message):
        docstore.to_arrow(documents)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(OperationFailure, match="install the formats extra"):
        docstore.to_pandas([])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_is_scanned_as_often_as_asked(make):
    rows = docstore.scan(make({"at": [DAY, None], "ship.zip": [1, 2]}))
    assert rows.count_documents({"ship.zip": 2, "at": None}) == 1
    assert rows.find_one() == {"at": DAY, "ship": {"zip": 1}}


def test_pandas_own_index_and_nat_stay_out():
    frame = pd.DataFrame({"at": [DAY, DAY, pd.NaT, DAY]}).iloc[[0, 2, 3]]
    for rows in frame, frame.to_dict("records"):
        assert docstore.scan(rows).find().to_list() == [{"at": DAY}, {"at": None}, {"at": DAY}]


@pytest.mark.parametrize(
    ("index", "labels"),
    [
        (pd.RangeIndex(10, 30, 10, name="id"), [{"id": 10}, {"id": 20}]),
        (pd.Index(["a", "b"]), [{"index": "a"}, {"index": "b"}]),
        (pd.PeriodIndex(["2024-01", None], freq="M", name="m"), [{"m": "2024-01"}, {"m": None}]),
        (pd.Index([1, 1], name="n"), [{}, {}]),
    ],
)
def test_the_labels_of_pandas_rows_are_kept(index, labels):
    rows = docstore.scan(pd.DataFrame({"n": [1, 1]}, index))
    assert rows.find().to_list() == [each | {"n": 1} for each in labels]


@pytest.mark.parametrize("cells", [[ID], [1, "a"], [2**70]])
def test_a_frame_that_arrow_cannot_hold_names_the_mend(cells):
    with pytest.raises(docstore.BadInput, match="to_dict"):
        docstore.scan(pd.DataFrame({"a": cells})).find_one()


def test_an_interval_is_milliseconds_unless_it_has_months():
    days, months = (pa.table({"t": [pa.MonthDayNano([n, 1, 5 * 10**6])]}) for n in (0, 1))
    assert docstore.scan(days).find_one() == {"t": 86_400_005}
    with pytest.raises(docstore.BadInput, match="months"):
        docstore.scan(months).find_one()


def test_an_index_that_pandas_only_notes_in_parquet_is_kept(tmp_path):
    frame = pd.DataFrame({"n": range(2500)}, pd.RangeIndex(0, 5000, 2, name="id"))
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=1200)
    rows = docstore.scan(tmp_path / "a.parquet")
    assert rows.find().to_list() == [{"n": n, "id": 2 * n} for n in range(2500)]
    assert rows.count_documents({"id": {"$gte": 4000}}) == 500


def test_pandas_levels_of_columns_are_embedded_documents():
    frame = pd.DataFrame({"k": [1, 1], "n": [2, 3]}).groupby("k").agg(["sum", "max"])
    assert docstore.scan(frame).find_one() == {"k": 1, "n": {"sum": 5, "max": 3}}


def test_a_stream_is_read_once():
    rows = docstore.scan(pa.table({"n": [1, 2]}).to_reader())
    assert "<td>2</td>" in rows._repr_html_()
    assert rows.count_documents({}) == 2
    with pytest.raises(InvalidOperation, match="read already"):
        rows.count_documents({})


@pytest.mark.parametrize("skipped", [0, 1])
@pytest.mark.parametrize("count", [5, 30])
def test_showing_a_cursor_does_not_use_it_up(collection, count, skipped):
    collection.insert_many(documents := [{"_id": n} for n in range(count)])
    for cursor in (
        collection.find(),
        collection.aggregate([]),
        docstore.scan(iter(documents)).find(),
    ):
        cursor.to_list(skipped)
        table = cursor._repr_html_()
        assert table == cursor._repr_html_()
        assert table.count("<td>") == min(10, count - skipped)
        assert list(cursor) == documents[skipped:]


def test_data_in_a_table_stays_text(backend):
    backend.c.insert_one({"<b>": "<script>alert(1)</script>"})
    table = backend.c._repr_html_()
    assert "<th>&lt;b&gt;</th>" in table
    assert "<script" not in table


CELLS = [
    """
import sys
sys.modules["ipywidgets"] = None
import docstore
from docstore import emit
db = docstore.connect()
db.c.insert_many({"k": n % 2} for n in range(30))
cursor = db.c.find({}, {"_id": 0})
cursor""",
    "len(list(cursor)), db.c.map_reduce(lambda this: emit(this.k, 1), None, progress=True)[0]",
    """
def inverse(this):
    emit(1 / this.k, 1)
db.c.map_reduce(inverse, None, workers=2)""",
]


@pytest.mark.slow
def test_a_real_notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    nbclient.NotebookClient(notebook, allow_errors=True).execute(cwd=tmp_path)
    [table], [bar, answer], [*_, error] = (cell.outputs for cell in notebook.cells)
    assert table.data["text/html"].count("<td>") == 10
    assert (bar.output_type, bar.data) == ("display_data", {"text/plain": ""})
    assert answer.data["text/plain"] == "(30, {'_id': 0, 'value': 1})"
    shown = "\n".join(error.traceback)
    assert "emit(1 / this.k, 1)" in shown
    assert "db.c.map_reduce(inverse" in shown
    assert len(error.traceback) < 12, shown
