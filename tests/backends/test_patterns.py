"""The named groups of a pattern, as the fields of each line of text."""

from datetime import datetime

import pytest
from pymongo.errors import OperationFailure

import docstore
from docstore import BadInput, emit
from tests.backends.test_files import saved
from tests.support import as_dict, total

LOG = """\
10.0.0.1 [10/Oct/2000:13:55:36 -0700] "GET /a" 200 2326 12ms

10.0.0.2 [10/Oct/2000:13:55:37 -0700] "GET /é" 304 -
"""
PATTERN = r'(?P<ip>\S+) \[(?<at>.+?)\] "(\w+) (?<path>.+)" (?<code>\d+) (?<size>\S+)( (?<took>.+))?'


def test_groups_are_typed_as_columns_are(tmp_path):
    path = saved(tmp_path, "a.log", LOG)
    first, second = docstore.scan(
        path, pattern=PATTERN, missing=["-"], types={"code": "text"}
    ).find()
    at = datetime(2000, 10, 10, 20, 55, 36)
    assert list(first) == ["ip", "at", "path", "code", "size", "took"]
    assert list(first.values()) == ["10.0.0.1", at, "/a", "200", 2326, 12]
    assert second == {"ip": "10.0.0.2", "at": at.replace(second=37), "path": "/é", "code": "304"}
    with pytest.raises(BadInput, match=r"line 3: '-'.*--missing"):
        docstore.scan(path, pattern=PATTERN).find_one()


def test_a_line_that_does_not_match_is_a_bad_record(tmp_path, how):
    path = saved(tmp_path, "a.log.gz", "took 2\n" * 999 + "starting\n" + "took 3\n")
    scan, job = docstore.scan(path, pattern=r"took (?<n>\d+)"), (lambda x: emit(0, x.n), total)
    with pytest.raises(BadInput, match=r"line 1000: 'starting' does not match.*--on-error skip"):
        scan.map_reduce(*job, **how)
    with pytest.warns(docstore.SkippedWarning, match="skipped 1 "):
        assert as_dict(scan.map_reduce(*job, on_error="skip", **how)) == {0: 2001}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": r"^(?<a>(a+)+)$"}, "line 1: --pattern gave up"),
        ({"pattern": r"(\w+)"}, "names no group"),
        ({"pattern": r"(?<a>"}, "is invalid"),
        ({"pattern": r"(?<a>.)", "types": {"b": "int"}}, "names no column 'b'"),
        ({"pattern": r"(?<a>.)", "format": "json"}, "--pattern is for text"),
        ({"pattern": r"(?<a>.)", "header_line": 1}, "--header-line is for CSV"),
        ({"sheet": "a"}, "--sheet is for a workbook"),
    ],
)
def test_a_wrong_pattern_or_option_is_refused(tmp_path, options, message):
    with pytest.raises(OperationFailure, match=message):
        docstore.scan(saved(tmp_path, "a.log", "a" * 50 + "b\n"), **options).find_one()
